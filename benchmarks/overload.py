"""The kernel where queues are long: each policy beside the floor."""

from collections.abc import Iterator

from benchmarks import loads
from benchmarks.rows import Target, figure, judged
from benchmarks.timing import Timing, time_kernel
from whywait._policies.presets import presets

HEADINGS = ["Policy", "Seconds", "In attribution", "Events a job", "Floors", "Must reach", "Aim", "Reached"]
UNIT = 40  # floors: what `fifo` took on the overloaded cluster when the targets were set
IN_UNITS = {
    "slurm": (15, 5),
    "conservative": (30, 10),
    "philly": (15, 5),
    "gavel": (60, 20),
    "themis": (60, 20),
    "pollux": (60, 20),
    "gandiva": (200, 50),
}
TARGETS = {name: Target(UNIT * must, UNIT * aim) for name, (must, aim) in IN_UNITS.items()}
ON_CAMPUS = ("fifo", "greedy", "easy", "slurm", "conservative")


def _row(name: str, timing: Timing, target: Target | None = None) -> list[str]:
    share, events = f"{timing.attribution / timing.seconds:.0%}", figure(timing.events / timing.jobs)
    return [
        name,
        figure(timing.seconds),
        share,
        events,
        figure(timing.floors),
        *judged(timing.floors, target),
    ]


def overloaded() -> Iterator[list[str]]:
    trace = loads.overloaded()
    for name in sorted(policy.name for policy in presets()):
        yield _row(f"`{name}`", time_kernel(trace, name), TARGETS.get(name))


def campus() -> Iterator[list[str]]:
    trace = loads.campus("20000")
    yield _row("Its `slurm.conf`", time_kernel(trace, loads.campus_policy(), counted="cpus"))
    for name in ON_CAMPUS:
        yield _row(f"`{name}`", time_kernel(trace, name, counted="cpus"))
