"""The values of slurm.conf as Slurm keeps them once it has read them, after its `read_config.c`."""

import re
from math import prod

INFINITE = 2**32 - 1

_NUMBER = re.compile(r"\+?(?:0x([0-9a-f]{1,16})|(0[0-7]{0,22})|([1-9][0-9]{0,19}))(k?)")
_NODE_COUNTS = ("boards", "sockets", "socketsperboard", "corespersocket", "threadspercore", "cpus", "procs")
_SYNONYMS = {
    "accountingstorageenforce": {"1": "associations", "2": "limits"},
    "preemptmode": {"on": "SUSPEND"},
}
# Slurm searches these for its words, so anything may part them.
_SEARCHED = ("schedulerparameters", "priorityflags")


def unsigned(text: str) -> int | None:
    """Slurm reads `0x40` as 64, `010` as 8 and `10k` as 10,240."""
    if text.lower() in ("infinite", "unlimited"):
        return INFINITE
    if not (match := _NUMBER.fullmatch(text.lower())):
        return None
    digits, base = next((d, base) for d, base in zip(match.groups(), (16, 8, 10), strict=False) if d)
    return int(digits, base) * (1024 if match[4] else 1)


def kept_settings(given: dict[str, str]) -> dict[str, str]:
    kept = dict(given)
    for key in given.keys() & _SYNONYMS:
        kept[key] = ",".join(_SYNONYMS[key].get(word.lower(), word) for word in given[key].split(","))
    for key in given.keys() & _SEARCHED:
        kept[key] = re.sub(r"[\s;,]+", ",", given[key])
    return kept


def kept_partition(given: dict[str, str]) -> dict[str, str]:
    kept = kept_settings(given)
    if "priority" in kept:  # The older key wins over both of the newer.
        kept |= {key: kept["priority"] for key in ("prioritytier", "priorityjobfactor") if key in kept}
    if kept.get("exclusive", "").upper() in ("NODE", "TOPO"):
        kept["oversubscribe"] = "EXCLUSIVE"
    return kept


def kept_node(given: dict[str, str]) -> dict[str, str]:
    """A value that is no number stays as it is, for its reader to refuse."""
    read = {
        key: unsigned(given[key])
        for key in given.keys() & {*_NODE_COUNTS, "realmemory", "memspeclimit", "weight"}
    }
    numbers = {key: max(n, int(key in _NODE_COUNTS)) for key, n in read.items() if n is not None}
    if numbers.get("memspeclimit", -1) >= numbers.get("realmemory", 1):
        numbers["memspeclimit"] = 0
    if "socketsperboard" in numbers:
        numbers["sockets"] = numbers.get("boards", 1) * numbers["socketsperboard"]
    if cpus := numbers.get("cpus", numbers.get("procs")):
        cores, threads = numbers.get("corespersocket", 1), numbers.get("threadspercore", 1)
        implied = numbers.get("boards", 1) if cpus % (cores * threads) else cpus // (cores * threads)
        shape = (numbers.get("sockets", implied), cores, threads)
        if cpus not in (prod(shape[:1]), prod(shape[:2])):
            numbers["cpus"] = prod(shape)
    return given | {key: str(numbers[key]) for key in sorted(numbers)}
