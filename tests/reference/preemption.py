"""Whom a waiting job evicts, by priority, by QOS or to reclaim quota, and what a victim keeps."""

from tests.reference.restrictions import is_open


def as_victim(scheduler, job):
    """The rules of preemption, with what the job's QOS says in their place."""
    qos = scheduler.cluster.limits.qos.get(job.qos, {})
    own = {"mode": qos.get("preempt_mode"), "grace_s": qos.get("grace_s")}
    return scheduler.policy.preemption.model_copy(update={k: v for k, v in own.items() if v is not None})


def saved_seconds(rules, ran):
    checkpoints = [0]
    if rules.checkpoint_every_s:
        checkpoints += range(0, ran + 1, rules.checkpoint_every_s)
    if rules.grace_s >= rules.checkpoint_takes_s:
        checkpoints.append(ran - rules.checkpoint_takes_s)
    return max(checkpoints)


def victims_for(scheduler, job, stopped_by):
    """Take borrowers, then the lowest priority, then the latest start, until it fits; spare the rest."""
    rules, cluster, now = scheduler.policy.preemption, scheduler.cluster, scheduler.now
    if not rules.when or (stopped_by == "tenant" and not rules.for_limits):
        return []
    guaranteed = cluster.limits.nearest(job.tenant, None) in cluster.limits.dated and job.needs.gpus
    reclaims = (
        "reclaim" in rules.when and guaranteed and not cluster.would_borrow(job, scheduler.charged(), now)
    )

    def borrows(other, gone):
        beyond = cluster.beyond_guarantee(other.tenant, scheduler.charged(gone), now)
        return bool(reclaims and other.tenant != job.tenant and other.needs.gpus and beyond > 0)

    def outranked(other):
        below = (job.priority or 0) - (other.priority or 0) >= rules.priority_gap
        listed = other.qos in (cluster.limits.qos.get(job.qos, {}).get("preempts") or "").split("|")
        is_lower = ("priority" in rules.when and below) or ("qos" in rules.when and listed)
        return is_lower and (other.tenant == job.tenant or not rules.within_tenant)

    def evictable(other, stint):
        protected = rules.protected_from is not None and (other.priority or 0) >= rules.protected_from
        protected |= as_victim(scheduler, other).mode == "off"
        nodes = {node for node in job.usable if is_open(cluster.reservations, job, node, now)}
        helps = stopped_by == "tenant" or any(piece.node in nodes for piece in stint.pieces)
        return (
            helps and not protected and stint.leaves is None and now - stint.since >= max(1, rules.min_run_s)
        )

    def fits(gone):
        return not isinstance(scheduler.room_for(job, without=gone), str)

    def order(other):
        own = scheduler.functions.victim_cost(other, job) if rules.function else not borrows(other, [])
        return own, other.priority or 0, -scheduler.running[other].since, -other.number

    victims = []
    for other in sorted((other for other, s in scheduler.running.items() if evictable(other, s)), key=order):
        if not fits(victims) and (borrows(other, victims) or outranked(other)):
            victims.append(other)
    if not fits(victims):
        return []
    for victim in victims[::-1]:
        if fits([other for other in victims if other is not victim]):
            victims.remove(victim)
    return victims
