"""The options of sbatch, as a user types them."""

import argparse
import re
import shlex
from typing import NoReturn

from whywait._errors import WhywaitError
from whywait._systems.slurm.conf import time_setting_s

EXAMPLE = "--gres=gpu:a100:8 -t 4:00:00 -p batch"
_TEXTS = (
    *("-p --partition", "-q --qos", "-A --account", "-C --constraint", "-w --nodelist", "-x --exclude"),
    *("-L --licenses", "-J --job-name", "--reservation"),
    # These have no bearing on when a job starts.
    *("-o --output", "-e --error", "-i --input", "-D --chdir", "--mail-type", "--mail-user", "--comment"),
    *("--export", "--open-mode", "--signal", "--wckey", "--wrap"),
)
_FLAGS = ("--exclusive", "--parsable", "--requeue", "--no-requeue", "--test-only", "-Q --quiet", "-W --wait")
Gpus = tuple[str | None, int]  # a type and a count


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise WhywaitError(f"The request cannot be read: {message}. Write it like `{EXAMPLE}`.")


def _matched(pattern: str, text: str, expected: str) -> re.Match[str]:
    if not (match := re.fullmatch(pattern, text, re.IGNORECASE | re.ASCII)):
        raise argparse.ArgumentTypeError(f"{text!r} should be {expected}")
    return match


def _count(text: str) -> int:
    return int(_matched(r"0*[1-9]\d{0,6}", text, "a whole number above 0")[0])


def _nodes(text: str) -> int:
    """A job can start with the lower end of a range."""
    return _count(_matched(r"(\d+)(-\d+)?", text, "a number of nodes")[1])


def _gpus(text: str) -> Gpus:
    match = _matched(r"(?:([\w.+-]+):)?(\d{1,7})", text, "a count, or one type and a count, as in a100:8")
    return match[1] and match[1].lower(), int(match[2])


def _gres(text: str) -> Gpus:
    pattern = r"(?:gres[:/])?gpu(?::(?!\d+$)([\w.+-]+))?(?::(\d{1,7}))?|none"
    match = _matched(pattern, text, "GPUs of one type, as in gpu:a100:8, since whywait follows no other GRES")
    return match[1] and match[1].lower(), int(match[2] or text.lower() != "none")


def _memory_gb(text: str) -> float:
    match = _matched(r"(\d{1,12})(?:([KMGT])B?)?", text, "a size such as 64G")
    return int(match[1]) * 1024.0 ** ("KMGT".index((match[2] or "M").upper()) - 2)


def _time_s(text: str) -> int:
    """Slurm rounds up to whole minutes. Zero asks for no limit."""
    seconds = 0 if text.lower() in ("infinite", "unlimited", "-1") else time_setting_s(text)
    if seconds is None:
        raise argparse.ArgumentTypeError(f"{text!r} should be minutes, or a time such as 4:00:00 or 2-0")
    return -(-seconds // 60) * 60


def time_text(seconds: int) -> str:
    minutes = -(-seconds // 60)
    days, hours = divmod(minutes // 60, 24)
    return f"{f'{days}-{hours:02}' if days else hours}:{minutes % 60:02}:00"


def parse(request: str) -> argparse.Namespace:
    parser = _Parser(add_help=False)
    for names in _TEXTS:
        parser.add_argument(*names.split())
    for names in _FLAGS:
        parser.add_argument(*names.split(), action="store_true")
    for names in ("-n --ntasks", "--ntasks-per-node"):
        parser.add_argument(*names.split(), type=_count)
    for names in ("-G --gpus", "--gpus-per-task"):
        parser.add_argument(*names.split(), type=_gpus)
    parser.add_argument("-N", "--nodes", type=_nodes)
    parser.add_argument("-t", "--time", type=_time_s)
    per_node, cpus, memory = (parser.add_mutually_exclusive_group() for _ in range(3))
    per_node.add_argument("--gres", type=_gres, dest="gpus_per_node")
    per_node.add_argument("--gpus-per-node", type=_gpus)
    for names in ("-c --cpus-per-task", "--cpus-per-gpu"):
        cpus.add_argument(*names.split(), type=_count)
    for name in ("--mem", "--mem-per-cpu", "--mem-per-gpu"):
        memory.add_argument(name, type=_memory_gb)
    try:
        words = shlex.split(request)
    except ValueError as error:
        parser.error(str(error).lower())
    options, rest = parser.parse_known_args(words[words[:1] == ["sbatch"] :])
    if rest and rest[0].startswith("-"):
        raise WhywaitError(f"whywait cannot foresee what {rest[0].partition('=')[0]} does. Leave it out.")
    if rest:
        parser.error(f"{rest[0]!r} is no option, and a script's #SBATCH lines are not read")
    return options
