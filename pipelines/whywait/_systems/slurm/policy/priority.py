"""The order of Slurm's queue: partitions' tiers, then multifactor priority."""

from whywait._systems.common.translation import Translation
from whywait._systems.slurm.policy.keys import Conf, Keys

WEEK_S = 604_800

# Slurm's reader gives each job its QOS's priority.
_WEIGHTS = {
    "age": "age",
    "fair_share": "fairshare",
    "size": "jobsize",
    "pool": "partition",
    "priority": "qos",
}


def partition_tiers(conf: Conf) -> dict[str, int]:
    return _per_partition(conf, "prioritytier")


def _per_partition(conf: Conf, key: str) -> dict[str, int]:
    """The older key `Priority` sets both a partition's tier and its factor."""
    return {name: keys.whole(key, keys.whole("priority", 1)) for name, keys in conf.partitions.items()}


def set_order(conf: Conf, site: Translation) -> None:
    tiers = partition_tiers(conf)
    if len(set(tiers.values())) > 1:
        site.set("order", tiers="first", pool_tiers=tiers)
        site.models.append("Partitions in order of PriorityTier")
    weights: dict[str, float] = {
        ours: conf.whole(f"priorityweight{key}", 0) for ours, key in _WEIGHTS.items()
    }
    weights["gpus"] = conf.entries("priorityweighttres").weight("gres/gpu")
    plugin = conf.choice("prioritytype", "priority/multifactor", "priority/basic")
    counts = plugin == "priority/multifactor" and any(weights.values())
    site.models.append(
        "Multifactor priority" if counts else "Order of arrival, as no priority weight applies"
    )
    flags = conf.entries("priorityflags")
    _set_billing(conf, site)
    site.set(
        "order",
        by="multifactor" if counts else "arrival",
        half_life_s=conf.seconds("prioritydecayhalflife", WEEK_S) or 0,
        period_s=_period(conf, "prioritycalcperiod", 300),
        billing={"cpus": 1.0, "memory": 0.0, "gpus": 0.0},
        billing_max=flags.flag("max_tres"),
    )
    site.set(
        "order.multifactor",
        **weights,
        max_age_s=_period(conf, "prioritymaxage", WEEK_S),
        algorithm=_algorithm(flags),
        favor_small=conf.is_yes("priorityfavorsmall"),
        pools=_per_partition(conf, "priorityjobfactor"),
        normalise=not (flags.flag("no_normal_part") or "no_normal_all" in flags.values),
    )


def _period(conf: Conf, key: str, default: int) -> int:
    if seconds := conf.seconds(key, default):
        return seconds
    raise conf.wrong(key, "a time above zero")


def _algorithm(flags: Keys) -> str:
    flags.flag("fair_tree")  # the default, which older files name
    return "classic" if flags.flag("no_fair_tree") or "depth_oblivious" in flags.values else "fair_tree"


def _set_billing(conf: Conf, site: Translation) -> None:
    """Without weights, Slurm bills CPUs."""
    for name, partition in conf.partitions.items():
        if (tres := partition.entries("tresbillingweights")).values:
            weights = {
                "cpus": tres.weight("cpu"),
                "memory": tres.weight("mem"),
                "gpus": tres.weight("gres/gpu"),
            }
            site.set_pool(name, billing=weights)
