"""Changes to a Slurm cluster. Each edits the stored slurm.conf, and its policy is that text read back."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from whywait._policies import Policy
from whywait._policies.changes import Change, Menu
from whywait._systems.common.translation import SitePolicy, Translation, reconfigured
from whywait._systems.slurm.conf import SlurmConf, parse_conf, time_setting_s
from whywait._systems.slurm.edits import lines
from whywait._systems.slurm.policy import translate
from whywait_analytics.words import duration
from whywait_replay.workload import Workload

WEIGHTS = ("age", "fairshare", "jobsize", "partition", "qos")
TIME_MARGIN = 1.5  # of the longest run, in a new time limit
MOST_PARTITIONS = 2

Keys = Mapping[str, str]


def menu(workload: Workload, policy: Policy) -> Menu | None:
    if not isinstance(policy, SitePolicy) or policy.system != "slurm":
        return None
    conf = parse_conf(policy.configuration, "slurm.conf")
    changes = [
        *_of_backfill(workload, policy),
        *_of_priority(conf),
        *_of_placement(conf),
        *_of_preemption(workload, policy, conf),
        *_of_time_limits(workload, conf),
    ]
    return Menu(changes, lines, has_caps=True, has_partitions=True)


def _read(text: str) -> Translation:
    return translate(parse_conf(text, "stored"), "slurm.conf")


def _editing(
    settings: Keys, partitions: Mapping[str, Keys] | None = None, reads_back: bool = True
) -> Callable[[Policy], Policy]:
    """`A.b` is the entry `b` of the list `A`, which an empty value removes.

    New time limits act on the jobs, and the policy must still know the defaults that these got.
    """

    def apply(policy: Policy) -> Policy:
        assert isinstance(policy, SitePolicy)
        conf, added = parse_conf(policy.configuration, "slurm.conf"), dict[str, str]()
        for path, value in settings.items():
            key, _, entry = path.partition(".")
            if entry:
                listed = added.get(key, conf.settings.get(key.lower(), "")).split(",")
                kept = [each for each in listed if each and each.partition("=")[0].lower() != entry]
                value = ",".join(kept + [f"{entry}={value}"] * bool(value))
            added[key] = value
        more = [conf.line({key: value}) for key, value in added.items()]
        for name, keys in (partitions or {}).items():
            replaced = {key.lower() for key in keys}
            own = {key: value for key, value in conf.partitions[name].items() if key not in replaced}
            more.append(conf.line({"partitionname": name, **own, **keys}))
        # Of two lines about one thing, the later holds.
        text = policy.configuration + "".join(f"{line}\n" for line in more)
        return (
            reconfigured(policy, text, _read)
            if reads_back
            else policy.model_copy(update={"configuration": text})
        )

    return apply


def _of_backfill(workload: Workload, policy: Policy) -> Iterator[Change]:
    def tuning(name: str, title: str, **entries: int) -> Change:
        keys = {f"SchedulerParameters.{entry}": str(value) for entry, value in entries.items()}
        return Change(name, f"backfill {name}", "ordering", title, _editing(keys))

    blocking = policy.blocking
    if blocking.mode == "strict":
        keys = {"SchedulerType": "sched/backfill"}
        keys |= {} if blocking.backfill_every_s else {"SchedulerParameters.bf_interval": "30"}
        yield Change("backfill", "blocking", "ordering", "turn on backfill", _editing(keys))
        return
    title = "let backfill reserve nodes for the first job of each partition only"
    yield tuning("reservations", title, bf_job_part_count_reserve=1)
    if blocking.depth < len(workload.jobs.eligible):
        depth = min(1_000_000, 4 * blocking.depth)
        title = f"let backfill look at {depth:,} jobs, not {blocking.depth:,}"
        yield tuning("backfill_depth", title, bf_max_job_test=depth)
    minutes = min(43_200, -(-int(workload.jobs.time_limit.max()) // 60))
    if blocking.horizon_s and 60 * minutes > blocking.horizon_s:
        title = f"let backfill plan {duration(60 * minutes)} ahead, not {duration(blocking.horizon_s)}"
        yield tuning("backfill_window", title, bf_window=minutes)
    if (
        blocking.backfill_every_s > 30
    ):  # Below Slurm's default the cost is the controller's, and not replayed.
        title = f"run backfill every 30 s, not every {duration(blocking.backfill_every_s)}"
        yield tuning("backfill_interval", title, bf_interval=30)


def _of_priority(conf: SlurmConf) -> Iterator[Change]:
    weights = {key: int(conf.settings.get(f"priorityweight{key}") or 0) for key in WEIGHTS}
    leading = str(min(10**9, 10 * max(1000, *weights.values())))
    multifactor = {"PriorityType": "priority/multifactor"}
    multifactor |= {} if weights["age"] else {"PriorityWeightAge": "1000"}
    for name, factor, keys in (
        ("fair_share_weight", "fair share", {"PriorityWeightFairshare": leading}),
        ("small_first", "smallness", {"PriorityWeightJobSize": leading, "PriorityFavorSmall": "YES"}),
        ("age_weight", "time waited", {"PriorityWeightAge": leading}),
    ):
        title = f"give {factor} the most weight in a job's priority"
        yield Change(name, "order", "ordering", title, _editing(multifactor | keys))


def _of_placement(conf: SlurmConf) -> Iterator[Change]:
    keys = {"SelectTypeParameters.cr_lln": ""} if "cr_lln" in conf.parameters("selecttypeparameters") else {}
    spreading = [
        name for name, own in conf.partitions.items() if own.get("lln", "").lower() in ("yes", "true", "1")
    ]
    if keys or spreading:
        apply = _editing(keys, {name: {"LLN": "NO"} for name in spreading})
        yield Change("packing", "placement", "fragmentation", "stop choosing the least loaded node", apply)


def _of_preemption(workload: Workload, policy: Policy, conf: SlurmConf) -> Iterator[Change]:
    def change(name: str, title: str, plugin: str, mode: str, **more: object) -> Change:
        # A partition's own mode would outrank the cluster's.
        own = {name: {"PreemptMode": mode} for name, keys in conf.partitions.items() if "preemptmode" in keys}
        apply = _editing({"PreemptType": f"preempt/{plugin}", "PreemptMode": mode}, own)
        return Change(name, "preemption", "capacity", title, apply, **more)  # type: ignore[arg-type]

    modes = [keys.get("preemptmode", "").lower() for keys in (conf.settings, *conf.partitions.values())]
    if any("gang" in mode or "suspend" in mode for mode in modes):
        return  # An edit would end time slicing, which no replay shows.
    if policy.preemption.when:
        yield change("no_preemption", "turn off preemption", "none", "OFF")
        return
    if policy.order.pool_tiers:
        title = "let jobs preempt and requeue those in partitions of a lower tier"
        yield change("preemption", title, "partition_prio", "REQUEUE")
    used = {
        owner.qos: workload.qos[owner.qos].priority for owner in workload.owners if owner.qos in workload.qos
    }
    if len(set(used.values())) > 1:
        lowest = min(sorted(used), key=used.__getitem__)
        amounts = {f"preempts.{name}:{lowest}": 1 for name in sorted(used) if used[name] > used[lowest]}
        title = f"let jobs of a higher QOS preempt and requeue those of the QOS {lowest}"
        yield change("preemption", title, "qos", "REQUEUE", amounts=amounts)


def _of_time_limits(workload: Workload, conf: SlurmConf) -> Iterator[Change]:
    """Only limits that every job so far would have kept, and for the partitions with most to gain."""
    jobs, found = workload.jobs, []
    for name, keys in conf.partitions.items():
        is_in = np.array([demand.pools == {name} for demand in workload.demands])[jobs.demand]
        longest, default = (time_setting_s(keys.get(key, "")) for key in ("maxtime", "defaulttime"))
        default = default or longest
        relies = is_in & (jobs.time_limit == default) if default else is_in & (jobs.time_limit < 0)
        for key, axis, affected in (("DefaultTime", "default_time", relies), ("MaxTime", "max_time", is_in)):
            minutes = int(np.ceil(TIME_MARGIN * jobs.duration[affected].max(initial=1) / 60))
            if cut := int((affected & ((jobs.time_limit > 60 * minutes) | (jobs.time_limit < 0))).sum()):
                own = {key: str(minutes)}
                if key == "MaxTime" and "defaulttime" in keys and (default or 0) > 60 * minutes:
                    own["DefaultTime"] = str(minutes)
                title = f"set the {key} of the partition {name} to {duration(60 * minutes)}"
                title += ", once its users ask for no more" * (key == "MaxTime")
                amounts = {f"{axis}.{name}": 60 * minutes}
                apply = _editing({}, {name: own}, reads_back=False)
                change = Change(axis, f"time {name}", "ordering", title, apply, amounts=amounts)
                found.append((cut, change))
    for axis in ("default_time", "max_time"):
        ranked = sorted((each for each in found if each[1].name == axis), key=lambda each: -each[0])
        yield from (change for _, change in ranked[:MOST_PARTITIONS])
