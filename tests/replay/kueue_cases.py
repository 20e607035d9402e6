"""Random sites for the plain Kueue, and the same as a trace and a policy."""

from math import inf

from tests.reference.generate import Case
from tests.reference.kueue import Job, Quota
from tests.replay.scenario import job
from whywait._systems.policies import load_policy
from whywait_replay.policy.parts import Queue

FLAVORS = ("A", "H")


def random_site(random):
    def limit():
        return random.choice([inf, inf, 0, 2])

    quotas = {
        name: {f: Quota(random.randint(0, 6), limit(), limit()) for f in random.sample(FLAVORS, 2)}
        for name in "tuv"
    }
    settings = {
        name: Queue(
            strict=random.random() < 0.3,
            within=random.choice(["never", "lower", "lower_or_newer"]),
            reclaim=(reclaim := random.choice(["never", "lower", "any"])),
            evicts_to_borrow=reclaim != "never" and random.random() < 0.3,
            stops_to_borrow=random.random() < 0.7,
            stops_to_evict=random.random() < 0.3,
            prefers=random.choice(["borrowing", "evicting"]),
        )
        for name in quotas
    }
    jobs = [
        Job(
            n,
            random.choice("tuv"),
            random.choice([1, 1, 2, 4]),
            submit,
            random.randint(3, 30),
            random.randint(0, 2),
            random.choice([None, *FLAVORS]),
        )
        for n, submit in enumerate(sorted(random.choices(range(60), k=40)))
    ]
    return quotas, settings, jobs


def as_trace(quotas, settings, jobs):
    """Each flavor is one large node."""
    rows = [
        {"tenant": name, "parent": "all", "flavor": flavor, "gpu_type": flavor, "gpus": quota.nominal}
        | ({"ceiling": quota.nominal + quota.borrowing} if quota.borrowing < inf else {})
        | ({"lendable": quota.lending} if quota.lending < inf else {})
        for name, own in quotas.items()
        for flavor, quota in own.items()
    ]
    for flavor in FLAVORS:
        total = sum(own[flavor].nominal for own in quotas.values())
        rows.append({"tenant": "all", "flavor": flavor, "gpu_type": flavor, "gpus": total, "ceiling": total})
    cluster = [{"node": flavor, "gpus": 32, "gpu_type": flavor} for flavor in FLAVORS]
    asked = [
        job(str(j.number), j.gpus, j.submit, j.run, tenant=j.queue, priority=j.priority, gpu_type=j.only)
        for j in jobs
    ]
    afresh = [f"preemption.{name}=0" for name in ("grace_s", "checkpoint_every_s", "restart_s")]
    wide = [
        "preemption.when=['reclaim', 'priority']",
        "blocking.mode=per_tenant",
        "sharing.cluster_cohort=false",
    ]
    policy = load_policy("kueue", [*afresh, *wide]).model_copy(update={"queues": settings})
    return Case(asked, cluster, rows).trace(), policy
