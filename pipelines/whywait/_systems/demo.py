"""The demo: a seeded, made-up cluster, loaded so that every cause of waiting shows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from whywait._model.trace import Trace
from whywait._systems.table import trace_from_frames

SEED, DAYS, DAY, HOUR = 1, 28, 86_400, 3_600
FIRST_MONDAY = 1_767_571_200  # 2026-01-05
NODES, GPUS_PER_NODE, NODES_PER_RACK = 32, 8, 8


class Team(NamedTuple):
    name: str
    quota: int
    jobs_per_day: int
    median_run_s: int
    sizes: dict[int, float]  # GPUs, and how often
    priority: int = 0


# The quotas add up to more than the cluster, as they often do, so it can be full with everyone within theirs.
TEAMS = (
    Team("language", 128, 32, 5_400, {1: 0.15, 4: 0.15, 8: 0.35, 16: 0.2, 32: 0.12, 64: 0.03}),
    Team("vision", 80, 150, 3_000, {1: 0.45, 2: 0.2, 4: 0.2, 8: 0.12, 16: 0.03}),
    Team("speech", 32, 105, 2_700, {1: 0.6, 2: 0.25, 4: 0.12, 8: 0.03}),
    Team("robotics", 48, 85, 3_000, {1: 0.5, 2: 0.2, 4: 0.2, 8: 0.1}),
    Team("product", 32, 170, 900, {1: 0.8, 2: 0.2}, priority=10),
)


def _submissions(random: np.random.Generator, per_day: int) -> np.ndarray:
    """Busiest in the afternoon, and quiet at weekends."""
    hours = np.arange(DAYS * 24)
    rhythm = (1.2 + np.sin((hours % 24 - 9) / 24 * 2 * np.pi)) * np.where(hours // 24 % 7 < 5, 1.0, 0.4)
    hour = random.choice(hours, per_day * DAYS, p=rhythm / rhythm.sum())
    return FIRST_MONDAY + hour * HOUR + random.integers(HOUR, size=len(hour))


def _jobs(random: np.random.Generator, team: Team) -> pl.DataFrame:
    submitted = _submissions(random, team.jobs_per_day)
    count = len(submitted)
    duration = np.clip(team.median_run_s * random.lognormal(0, 1.4, count), 20, 3 * DAY).astype(int)
    return pl.DataFrame(
        {
            "submit_time": submitted,
            "duration": duration,
            "gpus": random.choice(list(team.sizes), count, p=list(team.sizes.values())),
            "tenant": team.name,
            "user": [f"{team.name}-{number}" for number in random.integers(1, 9, count)],
            "priority": team.priority,
            "time_limit": np.ceil(duration * random.uniform(1.1, 3, count) / HOUR).astype(int) * HOUR,
        }
    )


def demo_trace() -> Trace:
    random = np.random.default_rng(SEED)
    jobs = pl.concat(_jobs(random, team) for team in TEAMS).sort("submit_time", maintain_order=True)
    jobs = jobs.with_columns(job_id=pl.int_range(1, pl.len() + 1).cast(pl.String))
    nodes = pl.DataFrame(
        {
            "node": [f"node-{n + 1:02}" for n in range(NODES)],
            "gpus": GPUS_PER_NODE,
            "rack": [f"rack-{n // NODES_PER_RACK + 1}" for n in range(NODES)],
        }
    )
    quotas = pl.DataFrame({"tenant": [team.name for team in TEAMS], "gpus": [team.quota for team in TEAMS]})
    trace = trace_from_frames(jobs, nodes, quotas, name="demo")
    label = pl.DataFrame(
        {"subject": "synthetic", "text": f"Every job, node and quota is made up, from seed {SEED}."}
    )
    assumptions = pl.concat([label, trace.assumptions])
    return replace(trace, format="demo", origin="synthetic", calendar=True, assumptions=assumptions)
