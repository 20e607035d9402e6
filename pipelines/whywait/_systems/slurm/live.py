"""Exporting the Slurm that the shell can reach, as whoever the caller is."""

import os
import pwd
import re
import shutil
import subprocess
from itertools import islice
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._systems.common.live import Live
from whywait._systems.slurm.collector import script
from whywait._systems.slurm.trace.limits import words

DAYS = 30
_HIDDEN = {
    "jobs": "other users' jobs, so who holds the nodes and who is ahead are not known, and nor is any start. "
    "An operator can ask for you with --user, and `squeue --start` has Slurm's own reason and guess",
    "usage": "other users' usage, so fair share is reckoned only from the jobs that you can see",
    "users": "other users' associations, with their shares and limits",
    "accounts": "other accounts, with their shares and limits",
    "reservations": "the reservations that you cannot use, which may keep nodes from your jobs",
    "events": "when nodes were down",
    "nodes": "the state of the nodes",
    "partitions": "the state of the partitions",
}


def is_here() -> bool:
    """A machine may have Slurm's commands and belong to no cluster."""
    return bool(shutil.which("scontrol")) and "configuration source" not in _run("scontrol", "-V").stderr


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
    )


def _said(result: subprocess.CompletedProcess[str]) -> str:
    return (result.stderr.strip().splitlines() or ["it gave no reason"])[-1].rstrip(".")


def _sees_all(user: str) -> bool:
    if user == "root" or not shutil.which("sacctmgr"):
        return user == "root"
    level = _run("sacctmgr", "-nP", "show", "user", f"name={user}", "format=AdminLevel").stdout
    return level.strip() in ("Operator", "Administrator")


def export(folder: Path, days: int = DAYS) -> Live:
    # Asked first, since each of the script's commands would wait for a controller that is down.
    if (config := _run("scontrol", "show", "config")).returncode:
        raise WhywaitError(f"Slurm does not answer: {_said(config)}. Check that `squeue` works.")
    if (result := _run("sh", "-c", script(days), "whywait", str(folder.absolute()))).returncode:
        raise WhywaitError(f"Slurm's jobs cannot be exported: {_said(result)}. Check that `sacct` works.")
    user = pwd.getpwuid(os.getuid()).pw_name
    warnings = re.findall(r"(?m)^Warning: (.*)", result.stderr)
    notes = [text for text in warnings if "PrivateData" not in text]
    private = words("".join(re.findall(r"(?m)^PrivateData *= *(.*)", config.stdout)))
    hidden = [key for key in _HIDDEN if key in private]
    hidden = [] if hidden and _sees_all(user) else hidden
    notes += [f"The site's PrivateData hides {_HIDDEN[key]}." for key in hidden]
    with (folder / "sacct.txt").open("rb") as rows:
        if len(list(islice(rows, 2))) < 2:
            hint = " The site's PrivateData hides other users' jobs." * ("jobs" in hidden)
            raise WhywaitError(
                f"sacct shows you no job of the last {days} days, so there is none to go by.{hint}"
            )
    return Live(folder, user, notes, "jobs" not in hidden)
