"""How often a sweep's 95% intervals cover the known mean wait of a single server's queue."""

import numpy as np

from whywait._studies import intervals

TRACES = 1000
LOGNORMAL_SIGMA = 1.5
# Run times of mean 1, and their mean square.
RUN_TIMES = {
    "exponential": (lambda random, jobs: random.exponential(1, jobs), 2),
    "lognormal": (
        lambda random, jobs: random.lognormal(-(LOGNORMAL_SIGMA**2) / 2, LOGNORMAL_SIGMA, jobs),
        np.exp(LOGNORMAL_SIGMA**2),
    ),
}


def coverage(run_times: str, load: float, jobs: int) -> float:
    (draw, mean_square), covered = RUN_TIMES[run_times], []
    known = load * mean_square / (2 * (1 - load))  # Pollaczek and Khinchine
    for seed in range(TRACES):
        random = np.random.default_rng(seed)
        backlog = np.cumsum(draw(random, jobs) - random.exponential(1 / load, jobs))
        waits = backlog - np.minimum(0, np.minimum.accumulate(backlog))  # Lindley
        if not intervals.rises_throughout(batches := intervals.batch_means(waits)):
            low, high = intervals.of_mean(waits.mean(), batches)
            covered.append(low <= known <= high)
    return float(np.mean(covered))


def main() -> None:
    for run_times in RUN_TIMES:
        for load in (0.5, 0.8, 0.95):
            shares = ", ".join(
                f"{jobs:,} jobs {coverage(run_times, load, jobs):.0%}" for jobs in (1000, 10_000, 100_000)
            )
            print(f"{run_times} run times, load {load}: {shares}")


if __name__ == "__main__":
    main()
