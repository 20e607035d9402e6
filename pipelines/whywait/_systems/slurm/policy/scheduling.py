"""Slurm's limits, backfill, choice of nodes and preemption."""

from whywait._systems.common.translation import Translation
from whywait._systems.slurm.policy.keys import Conf, Keys
from whywait._systems.slurm.policy.priority import partition_tiers

_PREEMPT_MODES = ("off", "cluster", "cancel", "requeue", "suspend", "gang", "within", "priority")


def set_limits(conf: Conf, site: Translation) -> None:
    enforced = conf.entries("accountingstorageenforce")
    for about_submission in ("associations", "qos", "wckeys", "nojobs", "nosteps", "none", "0"):
        enforced.flag(about_submission)
    applies = max(map(enforced.flag, ("limits", "safe", "all")))
    site.set("sharing", mode="hard" if applies else "none")
    site.models.append(
        "The trace's limits, as hard caps that hold nobody else back"
        if applies
        else "No limits, as AccountingStorageEnforce lacks `limits`"
    )


def set_backfill(conf: Conf, site: Translation) -> None:
    parameters = conf.entries("schedulerparameters")
    for delay in ("batch_sched_delay", "sched_min_interval"):
        if parameters.values.get(delay) == "0":  # a replay decides at once
            parameters.flag(delay)
    interval = parameters.whole("bf_interval", 30, least=-1)
    site.set(
        "blocking",
        backfill_every_s=max(0, interval),
        resolution_s=parameters.whole("bf_resolution", 60, least=1),
        horizon_s=60 * parameters.whole("bf_window", 1440, least=1),
        depth=parameters.whole("bf_max_job_test", 500, least=1),
    )
    limits = {name: _default_limit(partition) for name, partition in conf.partitions.items()}
    if conf.choice("schedulertype", "sched/backfill", "sched/builtin") == "sched/builtin" or interval < 0:
        site.set("blocking", mode="strict")
        site.models.append("Strict order, with no backfill")
        return
    if parameters.values.get("bf_job_part_count_reserve") in ("0", "1"):
        site.set(
            "blocking", mode="easy" if parameters.whole("bf_job_part_count_reserve", 0) else "conservative"
        )
    site.models.append(f"Strict order on each event, and backfill every {interval} s, reserving whole nodes")
    written = {name: f"{limit // 60}" if limit else "UNLIMITED" for name, limit in limits.items()}
    minutes = conf.per_partition(site, "DefaultTime", written, "UNLIMITED")
    if minutes != "UNLIMITED":
        site.set("blocking", estimate="fixed", estimate_s=60 * int(minutes))


def _default_limit(partition: Keys) -> int | None:
    """DefaultTime or else MaxTime, in whole minutes as Slurm keeps them. MaxTime is no cap in a replay."""
    seconds = partition.seconds("defaulttime", None) or partition.copy().seconds("maxtime", None)
    return seconds and -(-seconds // 60) * 60


def set_placement(conf: Conf, site: Translation) -> None:
    plugin = conf.choice(
        "selecttype", "select/cons_tres", "select/cons_res", "select/linear", "select/cray_aries"
    )
    parameters = conf.entries("selecttypeparameters")
    for as_modelled in ("cr_core_memory", "cr_cpu_memory"):
        parameters.flag(as_modelled)
    if plugin == "select/cray_aries":
        site.omit(conf.written("selecttype"))
    sharing = {name: _oversubscription(partition, name, site) for name, partition in conf.partitions.items()}
    if plugin == "select/linear" or conf.per_partition(site, "OverSubscribe", sharing, "NO") == "EXCLUSIVE":
        site.set("placement", exclusive=True)
        site.models.append("Every job has its nodes to itself")
    least_loaded = {name: "YES" if keys.is_yes("lln") else "NO" for name, keys in conf.partitions.items()}
    if parameters.flag("cr_lln") or conf.per_partition(site, "LLN", least_loaded, "NO") == "YES":
        site.set("placement", rule="least_allocated", weights={"gpus": 0, "cpus": 1, "memory": 0})
        site.models.append("The node with the largest share of idle CPUs first")
    if conf.values.get("topologyplugin", "").lower() in ("topology/tree", "tree"):
        conf.flag("topologyplugin")
        site.set("placement", topology="preferred")
        site.models.append("The lowest switch that holds a job, by the trace's racks")


def _oversubscription(partition: Keys, name: str, site: Translation) -> str:
    """GPUs are never oversubscribed, so only EXCLUSIVE changes anything."""
    value = partition.text("oversubscribe", partition.text("shared", "NO")).upper()
    if value not in ("NO", "EXCLUSIVE"):
        site.omit(f"OverSubscribe={value}", f"partition {name}")
    return "EXCLUSIVE" if value == "EXCLUSIVE" else "NO"


def set_preemption(conf: Conf, site: Translation) -> None:
    plugin = conf.choice("preempttype", "preempt/none", "preempt/partition_prio", "preempt/qos")
    mode, tiers = _preempt_mode(conf, "off"), partition_tiers(conf)
    if "gang" in conf.entries("preemptmode").values:
        site.omit("PreemptMode=GANG: jobs never take turns")
    modes = {name: _preempt_mode(partition, mode) for name, partition in conf.partitions.items()}
    graces = {name: partition.whole("gracetime", 0) for name, partition in conf.partitions.items()}
    site.set(
        "preemption",
        grace_s=0,
        min_run_s=conf.seconds("preemptexempttime", 0) or 0,
        requeue_s=conf.entries("schedulerparameters").whole("requeue_delay", 120),
    )
    if plugin == "preempt/qos":
        _preempt_by_qos(site, mode, has_tiers=len(set(tiers.values())) > 1)
    elif plugin == "preempt/partition_prio":
        below_top = {name: modes[name] for name, tier in tiers.items() if tier < max(tiers.values())}
        victims = [name for name in below_top if _evicts(site, modes[name], f"partition {name}")]
        if not victims:
            return
        protected_from = 1 + max(tiers[name] for name in victims)
        for name in below_top:
            if name not in victims and tiers[name] < protected_from:
                site.omit("Shelter from preemption at or below a tier that has none", f"partition {name}")
        grace_s = conf.per_partition(site, "GraceTime", {name: graces[name] for name in victims}, 0)
        site.set("preemption", when=["priority"], protected_from=protected_from, grace_s=grace_s)
        site.models.append("Preemption of lower tiers")


def _preempt_by_qos(site: Translation, mode: str, has_tiers: bool) -> None:
    if has_tiers:
        site.omit("PreemptType=preempt/qos beside partition tiers: nothing is preempted")
        return
    site.omit("Each QOS's Preempt, PreemptMode and GraceTime, which are in Slurm's database")
    if _evicts(site, mode):
        site.set("order", tiers="first")
        site.set("preemption", when=["priority"])
        site.models.append("A QOS of higher priority goes first, and preempts any of lower priority")


def _preempt_mode(keys: Keys, default: str) -> str:
    words = keys.entries("preemptmode")
    if not set(words.values) <= set(_PREEMPT_MODES):
        raise keys.wrong("preemptmode", "OFF, CANCEL, REQUEUE or SUSPEND, with or without GANG")
    words.flag("gang")
    words.flag("cluster")
    return next((mode for mode in ("off", "cancel", "requeue", "suspend") if words.flag(mode)), default)


def _evicts(site: Translation, mode: str, *owners: str) -> bool:
    if mode == "cancel":
        site.omit("PreemptMode=CANCEL: victims are requeued instead", *owners)
    if mode == "suspend":
        site.omit("PreemptMode=SUSPEND: a suspended job keeps its GPUs, so none is preempted", *owners)
    return mode in ("cancel", "requeue")
