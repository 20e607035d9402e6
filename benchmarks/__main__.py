"""`python -m benchmarks` measures every target, and writes the tables of docs/performance.md.

`python -m benchmarks NAME...` prints the rows of those functions of `targets.py`, and writes nothing.
"""

import os
import platform
import re
import sys
from pathlib import Path

from benchmarks import presets
from benchmarks.targets import TARGETS

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def target_table(names: list[str]) -> str:
    known = {target.__name__: target for target in TARGETS}
    if unknown := set(names) - known.keys():
        sys.exit(f"There is no benchmark {min(unknown)}. There are: {', '.join(known)}.")
    lines = ["| Work | Measured | Must reach | Aim | Reached |", "|---|---|--:|--:|---|"]
    for name in names or known:
        for row in known[name]():
            lines.append(f"| {' | '.join(row.cells())} |")
            print(lines[-1], flush=True)
    return "\n".join(lines)


def machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = processor[1] if processor else platform.machine()
    return f"Measured on {os.cpu_count()} cores of {name}, with Python {platform.python_version()}."


def publish(name: str, table: str) -> None:
    marked = re.compile(rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)")
    PAGE.write_text(marked.sub(lambda _: table + "\n", PAGE.read_text("utf-8"), count=1), "utf-8")


if __name__ == "__main__":
    measured = target_table(sys.argv[1:])
    if not sys.argv[1:]:
        publish("targets", f"{measured}\n\n{machine()}")
        publish("presets", presets.table())
