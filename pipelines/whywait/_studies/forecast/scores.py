"""How a backtest's forecasts did, beside simple rivals."""

import numpy as np
import polars as pl

from whywait._studies.forecast.correction import logged
from whywait_analytics.words import count, duration, percent, table_text, wrap

WAIT = pl.col("start_s") - pl.col("at_s")
FORECAST = pl.col("start_p50_s") - pl.col("at_s")
RIVALS = {
    "whywait": FORECAST,
    "Its replays alone": pl.col("replay_p50_s"),
    "Every job runs to its limit": pl.col("at_limits_s"),
    "The median of the last 50 waits": pl.col("recent_wait_s").clip(0),
    "No wait": pl.col("at_s") * 0,
}


def errors(samples: pl.DataFrame) -> pl.DataFrame:
    scored = samples.filter("is_scored")
    real = scored.select(WAIT).to_series().to_numpy()
    guesses = {name: scored.select(guess).to_series().to_numpy() for name, guess in RIVALS.items()}
    return pl.DataFrame(
        {
            "forecast": list(guesses),
            "error": [abs(logged(each) - logged(real)).mean() for each in guesses.values()],
            "median_error_s": [float(np.median(abs(each - real))) for each in guesses.values()],
        }
    )


def _range_text(samples: pl.DataFrame, cycle_s: int) -> str:
    waiting = samples.filter("is_scored", FORECAST > 0)
    if waiting.is_empty():
        return "None was forecast to wait."
    within = pl.col("start_s").is_between(pl.col("start_p10_s") - cycle_s, pl.col("start_p90_s") + cycle_s)
    inside, miss = waiting.select(within.mean(), miss=(FORECAST - WAIT).abs().median()).row(0)
    return (
        f"Of the {len(waiting):,} that were forecast to wait, {percent(inside)} started within the range, "
        f"which should hold 80%, and the median miss was {duration(miss)}."
    )


def record_text(samples: pl.DataFrame, cycle_s: int) -> str:
    if not (jobs := len(samples.filter("is_scored"))):
        return (
            "How well it does on this site is not known: `whywait backtest` measures that, and improves it."
        )
    return f"It was tried on {count(jobs, 'earlier job')} of this site. {_range_text(samples, cycle_s)}"


def backtest_text(samples: pl.DataFrame, policy: str, cycle_s: int) -> str:
    scored = samples.filter("is_scored")
    rows = [[name, f"{error:.2f}", duration(median)] for name, error, median in errors(samples).iter_rows()]
    corrected = (scored["method"] == "corrected").sum()
    how = (
        f"{corrected:,} of them were corrected on the jobs before them."
        if corrected
        else "None was corrected: history is too short, or that did not help."
    )
    return "\n\n".join(
        [
            wrap(
                f"{count(len(scored), 'job')} from the later 70% were forecast as each became eligible, "
                f"by replays under {policy}. {how}"
            ),
            table_text([["Forecast", "Error", "Median miss"], *rows]),
            wrap(_range_text(samples, cycle_s)),
            wrap(
                "Error is the mean of |ln((forecast wait + 60 s) / (recorded wait + 60 s))|, so 0.69 is a "
                "factor of two. The view `backtests` has each forecast."
            ),
        ]
    )
