"""Slurm's limits, backfill and choice of nodes."""

from whywait._systems.common.translation import Translation
from whywait._systems.slurm.policy.keys import Conf, Keys


def set_limits(conf: Conf, site: Translation) -> None:
    enforced = conf.entries("accountingstorageenforce")
    for about_submission in ("associations", "qos", "wckeys", "nojobs", "nosteps", "none", "0"):
        enforced.flag(about_submission)
    has_licences = bool(conf.text("licenses"))  # These are limits of the trace, and always hold.
    for partition in conf.partitions.values():
        partition.flag("qos")
    applies = max(map(enforced.flag, ("limits", "safe", "all")))
    site.set("sharing", mode="hard" if applies or has_licences else "none")
    site.models.append(
        "The trace's limits, as hard caps that hold nobody else back"
        if applies
        else f"No limits{' but licences' * has_licences}, as AccountingStorageEnforce lacks `limits`"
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
    site.set("blocking", cycle_s=max(0, parameters.whole("sched_interval", 60, least=-1)))
    if conf.choice("schedulertype", "sched/backfill", "sched/builtin") == "sched/builtin" or interval < 0:
        site.set("blocking", mode="strict")
        site.models.append("Strict order, with no backfill")
        return
    if parameters.values.get("bf_job_part_count_reserve") in ("0", "1"):
        site.set(
            "blocking", mode="easy" if parameters.whole("bf_job_part_count_reserve", 0) else "conservative"
        )
    site.models.append(f"Strict order on each event, and backfill every {interval} s, reserving whole nodes")
    site.set("blocking", cycle_s=interval)
    for name, limit in limits.items():
        if limit:
            site.set_pool(name, estimate_s=limit)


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
    site.set("placement", exclusive=plugin == "select/linear", weights={"gpus": 0, "cpus": 1, "memory": 0})
    if plugin == "select/linear":
        site.models.append("Every job has its nodes to itself")
    if parameters.flag("cr_lln"):
        site.set("placement", rule="least_allocated")
        site.models.append("The node with the largest share of idle CPUs first")
    for name, partition in conf.partitions.items():
        if _oversubscription(partition, name, site) == "EXCLUSIVE":
            site.set_pool(name, exclusive=True)
        if partition.is_yes("lln"):
            site.set_pool(name, least_allocated=True)
    if conf.values.get("topologyplugin", "").lower() in ("topology/tree", "tree"):
        conf.flag("topologyplugin")
        site.set("placement", topology="preferred")
        site.models.append("The lowest switch that holds a job, by the trace's racks")


def set_default_partition(conf: Conf, site: Translation) -> None:
    """It stands in where a trace's jobs name no partition, or those of another cluster."""
    defaults = [name for name, keys in conf.partitions.items() if keys.is_yes("default")]
    for name in conf.partitions:
        site.set_pool(name, default=[name] == (defaults[-1:] or list(conf.partitions)))


def _oversubscription(partition: Keys, name: str, site: Translation) -> str:
    """GPUs are never oversubscribed, so only EXCLUSIVE changes anything."""
    value = partition.text("oversubscribe", partition.text("shared", "NO")).upper()
    if value not in ("NO", "EXCLUSIVE"):
        site.omit(f"OverSubscribe={value}", f"partition {name}")
    return "EXCLUSIVE" if value == "EXCLUSIVE" else "NO"
