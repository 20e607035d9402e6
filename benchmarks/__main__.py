"""`python -m benchmarks` measures every target, and writes the tables of docs/performance.md.

`python -m benchmarks PART...` prints the tables of those parts, and writes nothing.
"""

import os
import platform
import re
import sys
import time
from pathlib import Path

from benchmarks import commands, loads, overload, scaling, web
from benchmarks.rows import ROW_HEADINGS, head, line

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
PARTS = {
    "overloaded": (overload.HEADINGS, overload.overloaded),
    "campus": (overload.HEADINGS, overload.campus),
    "commands": (ROW_HEADINGS, commands.commands),
    "forecasts": (ROW_HEADINGS, commands.forecasts),
    "web": (ROW_HEADINGS, web.web),
    "jobs": (ROW_HEADINGS, scaling.jobs),
    "queue": (ROW_HEADINGS, scaling.queue),
    "plain": (ROW_HEADINGS, scaling.plain),
    "startup": (ROW_HEADINGS, commands.startup),
    "largest": (ROW_HEADINGS, commands.largest),
}


def measure(part: str) -> str:
    """Each row is printed as soon as it is known."""
    (headings, rows), began = PARTS[part], time.perf_counter()
    lines = [head(headings)]
    print(f"<!-- {part} -->\n{lines[0]}", flush=True)
    for cells in rows():
        lines.append(line(cells))
        print(lines[-1], flush=True)
    print("<!-- end -->\n", flush=True)
    print(f"`{part}` took {time.perf_counter() - began:.0f} s.\n", file=sys.stderr)
    return "\n".join(lines)


def machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = processor[1] if processor else platform.machine()
    return f"Measured on {os.cpu_count()} cores of {name}, with Python {platform.python_version()}."


def publish(name: str, text: str) -> None:
    marked = re.compile(rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)")
    PAGE.write_text(marked.sub(lambda _: text + "\n", PAGE.read_text("utf-8"), count=1), "utf-8")


def main(parts: list[str]) -> None:
    if unknown := set(parts) - PARTS.keys():
        sys.exit(f"There is no part {min(unknown)}. There are: {', '.join(PARTS)}.")
    # Missing data is found now, and not minutes later.
    loads.real_folder("venus-shared")
    for export in (
        loads.CAMPUS_EXPORTS
        if {"campus", "commands", "forecasts", "web", "jobs"} & set(parts or PARTS)
        else ()
    ):
        loads.campus_folder(export)
    for part in parts or PARTS:
        table = measure(part)
        if not parts:  # Each as it comes, so that a failure later on loses none.
            publish(part, table)
            publish("machine", machine())


if __name__ == "__main__":
    main(sys.argv[1:])
