"""Slurm's reasons for a pending job that is not eligible, as a kind of hold and a sentence."""

import re
from typing import Any

from whywait._systems.slurm.trace.barred import FOR_GOOD
from whywait_analytics.words import duration, moment

Job = dict[str, Any]
_NEVER = {
    "DependencyNeverSatisfied": "a job that it depends on did not end as required; cancel it, or lift that "
    "with `scontrol update job={id} dependency=`",
    "InvalidAccount": "its account is not valid; name another with --account",
    "InvalidQOS": "its QOS is not valid; name another with --qos",
    "AccountNotAllowed": "its partition does not admit its account; name another partition or account",
    "QOSNotAllowed": "its partition does not admit its QOS; name another partition or QOS",
    "BadConstraints": "no nodes meet its constraints; loosen them",
    "PartitionConfig": "its partition cannot give what it asks for; ask for less, or use another partition",
    "PartitionNodeLimit": "its partition does not allow its number of nodes; change that, or the partition",
}
# A word of a limit's name, and the column that it limits.
_LIMITED = {"GRES": "gpus", "Cpu": "cpus", "Mem": "memory_gb", "Billing": "billing", "Node": "asked_nodes"}
_UNITS = {"gpus": "GPUs", "cpus": "CPUs", "memory_gb": "GB", "billing": "of billing", "asked_nodes": "nodes"}


def hold_of(job: Job, awaited: str, now: int) -> tuple[str | None, str | None]:
    """`awaited` says what it needs of other jobs, as in `job 117 to end`."""
    reason, number = job["reason"] or "", job["id"].partition("#")[0]
    release = f"`scontrol release {number}`"
    if reason in _NEVER or re.search(FOR_GOOD, reason):
        why = _NEVER[reason].format(id=number) if reason in _NEVER else _beyond(job, reason)
        return "never", f"It can never start ({reason}): {why}."
    if reason == "JobHeldUser":
        return "held", f"Its user held it: {release} lets it go."
    if reason == "JobHeldAdmin":
        return "held", f"An administrator held it, and only one can let it go, with {release}."
    if re.search("(?i)held|hold", reason) or job["listed_priority"] == "0":
        return "held", f"Slurm holds it, as after a failed launch or a requeue: {release} lets it go."
    if reason in ("PartitionDown", "PartitionInactive"):
        state = reason.removeprefix("Partition").lower()
        return "stopped", f"Its partition is {state}, and starts nothing until an administrator sets it up."
    if reason == "Dependency" or (awaited and job["eligible"] is None):
        return "dependency", f"It waits for {awaited or 'a job that the export does not show as unfinished'}."
    if (job["eligible"] or now) > now:
        when = f"{moment(job['eligible'], True)}, in {duration(job['eligible'] - now)}"
        if job["attempt"]:
            return "begin_time", f"It was requeued, and Slurm does not start it again before {when}."
        return "begin_time", f"It asked not to begin before {when}."
    if reason == "JobArrayTaskLimit" or (not reason and job["eligible"] is None and job["array_limit"]):
        most = f"at most {job['array_limit']:,}" if job["array_limit"] else "only some"
        return "array_limit", f"Its array may run {most} of its tasks at once, and earlier ones come first."
    if not reason and job["eligible"] is None:
        return "held", f"Slurm does not count it as eligible: `scontrol show job {number}` says why."
    return None, None


def _beyond(job: Job, reason: str) -> str:
    """Of a limit on a single job."""
    if reason == "PartitionTimeLimit" and job["limit"] and job["longest"]:
        asked, most = duration(job["limit"]), duration(job["longest"])
        return f"it asks for {asked}, and its partition allows {most}; lower its --time"
    owner = {"QOS": "QOS", "Ass": "account"}.get(reason[:3], "partition")
    column = next((column for word, column in _LIMITED.items() if word.lower() in reason.lower()), None)
    if re.search("Wall|Time", reason):
        asked = duration(job["limit"]) if job["limit"] else "unlimited time"
    elif column and job[column] and "Minutes" not in reason:
        asked = f"{job[column]:,g} {_UNITS[column]}"
    else:
        asked = "an amount"
    if reason.startswith("QOSMin"):
        return f"it asks for {asked}, less than its QOS demands; ask for more, or use another QOS"
    return f"it asks for {asked}, beyond what its {owner} allows one job; ask for less"
