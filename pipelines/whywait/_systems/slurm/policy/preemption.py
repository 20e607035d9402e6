"""Slurm's preemption. Whom each QOS may evict, and how, is in its database, and so in the trace."""

from whywait._systems.common.translation import NEVER_SAVES, Translation
from whywait._systems.slurm.conf import SlurmConf
from whywait._systems.slurm.policy.keys import Conf, Keys
from whywait._systems.slurm.policy.priority import partition_tiers

_PREEMPT_MODES = ("off", "cluster", "cancel", "requeue", "suspend", "gang", "within", "priority")


def requeue_hold_s(conf: SlurmConf) -> int:
    """A requeued job is held until a second after its credential has expired."""
    expiry = conf.parameters("authinfo").get("cred_expire", "")
    delay = conf.parameters("schedulerparameters").get("requeue_delay", expiry)
    return 1 + (int(delay) if delay.isdecimal() and len(delay) < 10 else 120)


def set_preemption(conf: Conf, site: Translation) -> None:
    plugin = conf.choice("preempttype", "preempt/none", "preempt/partition_prio", "preempt/qos")
    mode, tiers = _preempt_mode(conf, "off"), partition_tiers(conf)
    if "gang" in conf.entries("preemptmode").values:
        site.omit("PreemptMode=GANG: jobs never take turns")
    modes = {name: _preempt_mode(partition, mode) for name, partition in conf.partitions.items()}
    graces = {name: partition.whole("gracetime", 0) for name, partition in conf.partitions.items()}
    conf.entries("schedulerparameters").flag("requeue_delay")
    exempt_s, hold_s = conf.seconds("preemptexempttime", 0) or 0, requeue_hold_s(conf.parsed)
    by_age = conf.entries("schedulerparameters").flag("preempt_youngest_first")
    by_age |= conf.entries("preemptparameters").flag("youngest_first")
    site.set(
        "preemption", grace_s=0, min_run_s=exempt_s, hold_s=hold_s, for_limits=False, youngest_first=by_age
    )
    if plugin == "preempt/qos" and mode != "off":
        site.set("preemption", when=["qos"], mode=_as_modelled(site, mode), **NEVER_SAVES)
        site.models.append(
            "Preemption by each QOS's Preempt, PreemptMode and GraceTime; a victim starts afresh"
        )
    elif plugin == "preempt/partition_prio" and mode != "off" and len(set(tiers.values())) > 1:
        site.set("preemption", when=["priority"], **NEVER_SAVES)
        for name in (name for name, tier in tiers.items() if tier < max(tiers.values())):
            own = _as_modelled(site, modes[name], f"partition {name}")
            site.set_pool(name, preempt_mode=own, grace_s=graces[name])
        site.models.append(
            "Preemption of lower tiers, by each partition's PreemptMode and GraceTime; a victim starts afresh"
        )


def _preempt_mode(keys: Keys, default: str) -> str:
    words = keys.entries("preemptmode")
    if not set(words.values) <= set(_PREEMPT_MODES):
        raise keys.wrong("preemptmode", "OFF, CANCEL, REQUEUE or SUSPEND, with or without GANG")
    words.flag("gang")
    words.flag("cluster")
    return next((mode for mode in ("off", "cancel", "requeue", "suspend") if words.flag(mode)), default)


def _as_modelled(site: Translation, mode: str, *owners: str) -> str:
    if mode == "suspend":
        site.omit("PreemptMode=SUSPEND: a suspended job keeps its GPUs, so none is preempted", *owners)
    return "off" if mode == "suspend" else mode
