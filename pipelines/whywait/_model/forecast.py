"""Forecasts of when jobs start. In the `stored` schema, each table has `trace` in front."""

import polars as pl

from whywait._model.trace import Flag, Real, Text, Whole

STARTS = ["start_p10_s", "start_p50_s", "start_p90_s"]
# Waits count from the moment of the forecast. -1 is unknown.
FEATURES = [
    *("replay_p10_s", "replay_p50_s", "replay_p90_s"),
    "at_limits_s",  # its wait if every job ran to its limit
    *("waited_s", "gpus", "cpus", "time_limit_s"),
    *("running_gpus", "waiting_jobs", "jobs_ahead", "gpus_ahead"),
    *("user_running_jobs", "user_running_gpus", "user_waiting_jobs", "user_oldest_s"),
    *("recent_wait_s", "user_wait_s", "size_wait_s", "twin_wait_s"),  # medians of the last to start
    *("recent_started_s", "user_started_s"),  # how long ago the last of those did
    *("hour", "day"),
]

# A row for each forecast that a backtest made.
SAMPLES = pl.Schema(
    {
        "job_id": Text,
        "at_s": Whole,
        "start_s": Whole,  # recorded
        "left_s": Whole,
        **dict.fromkeys(STARTS, Whole),
        "method": Text,  # replayed or corrected
        "is_scored": Flag,
        "teaches": Flag,  # later forecasts learn from it
        **dict.fromkeys([*FEATURES, "learnt_p10_s", "learnt_p50_s", "learnt_p90_s"], Real),
    }
)

# A row for each pending job.
FORECASTS = pl.Schema(
    {
        "job_id": Text,
        "user": Text,
        "tenant": Text,
        "gpus": Real,
        "at_s": Whole,
        "waited_s": Whole,  # since it became eligible; null if it has not
        "cause": Text,  # of its wait at that moment, or what keeps it from being eligible
        "detail": Text,
        **dict.fromkeys(STARTS, Whole),  # null: no start can be foreseen
        "method": Text,
        "why": Text,
    }
)

FORECAST_TABLES = {"backtest_samples": SAMPLES, "forecasts": FORECASTS}
