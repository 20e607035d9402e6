"""A user's priority function against the built-in order that it imitates."""

import numpy as np

import whywait
from whywait._engine import compute_run

JOBS, NODES, REPEATS, MOST_RATIO = 200_000, 64, 5, 2


def busy_trace() -> whywait.Trace:
    """Jobs of 1 to 8 GPUs that want about nine tenths of the cluster."""
    random = np.random.default_rng(0)
    jobs = {
        "submit_time": np.sort(random.integers(0, 30 * JOBS, JOBS)),
        "duration": random.exponential(3600, JOBS).round(),
        "gpus": random.choice([1, 2, 4, 8], JOBS),
    }
    return whywait.make_trace(jobs, {"node": np.arange(NODES), "gpus": np.full(NODES, 8)})


def main() -> None:
    trace = busy_trace()
    policies = [
        whywait.load_policy("sjf"),
        whywait.load_policy("sjf", priority=lambda job: job.true_duration_s),
    ]
    built_in, own = (compute_run(trace, policy).outcomes for policy in policies)
    assert built_in.equals(own), "the two should give one schedule"
    seconds = [[compute_run(trace, policy).kernel_seconds for policy in policies] for _ in range(REPEATS)]
    built_in_s, own_s = np.min(seconds, axis=0)
    print(
        f"kernel time for {JOBS:,} jobs: sjf {built_in_s:.3f} s, as a user's function {own_s:.3f} s; "
        f"{own_s / built_in_s:.2f} times (at most {MOST_RATIO})"
    )


if __name__ == "__main__":
    main()
