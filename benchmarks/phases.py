"""Where the kernel's time goes in the rows that miss their target, and the memory that a run takes."""

from benchmarks import loads
from benchmarks.presets import philly_pools
from benchmarks.targets import MILLION, cost_of_run
from benchmarks.timing import in_own_process
from whywait import Trace, load_policy
from whywait._engine.encode import encode
from whywait_replay.attribution.run import attribute
from whywait_replay.problem.build import prepare
from whywait_replay.scheduler.run import replay

REPEATS = 5


def row(load: str, trace: Trace, policy: str) -> str:
    problem, scheduling, attribution = prepare(encode(trace).workload, load_policy(policy)), [], []
    for _ in range(REPEATS):
        replayed = replay(problem)
        scheduling.append(replayed.kernel_seconds)
        attribution.append(attribute(problem, replayed.schedule).kernel_seconds)
    jobs, events = len(trace.jobs), len(replayed.schedule.events)
    first, second = min(scheduling) * 1e9, min(attribution) * 1e9
    return (
        f"| `{policy}`, {load} | {first / jobs:,.0f} | {second / jobs:,.0f} "
        f"| {events / jobs:.1f} | {(first + second) / events:,.0f} |"
    )


def main() -> None:
    print("| Replay | Scheduling, ns a job | Attribution, ns a job | Events a job | ns an event |")
    print("|---|--:|--:|--:|--:|")
    print(row("a million Philly jobs", loads.philly(MILLION), "fifo"))
    for policy in ("kueue", "kueue-volcano", "gandiva"):
        print(row("`philly-pools`", philly_pools(), policy))
    for policy in ("fifo", "greedy"):
        for name, load in (("light load", 0.5), ("growing queue", 3)):
            print(row(name, loads.steady(300_000, load), policy))
    _, kibibytes = in_own_process(cost_of_run, MILLION, 1)
    print(f"\nA run of a million Philly jobs under fifo adds {kibibytes * 1024 / 1e9:.2f} GB to its process.")


if __name__ == "__main__":
    main()
