"""Correcting replays, and calibrating their ranges, on forecasts whose outcome was known by then."""

import numpy as np
import polars as pl

from whywait._model.forecast import FEATURES, STARTS
from whywait._studies.forecast.features import QUANTILES
from whywait_replay.compiled.records import Flags, Floats

OFFSET_S = 60  # Errors are ratios of waits, and this keeps a few seconds from counting for much.
FEWEST_TO_LEARN, FEWEST_TO_CALIBRATE = 200, 50
MOST_CALIBRATING = 400  # the latest. Older ones are the misses of models that knew far less.
ROUNDS = 80
SETTINGS = {
    "objective": "quantile",
    "learning_rate": 0.1,
    "num_leaves": 15,
    "min_data_in_leaf": 20,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
IS_NEW = pl.col("waited_s") == 0
REPLAYED = ["replay_p10_s", "replay_p50_s", "replay_p90_s"]
LEARNT = ["learnt_p10_s", "learnt_p50_s", "learnt_p90_s"]


def logged(seconds: Floats) -> Floats:
    return np.log(seconds + OFFSET_S)


def _seconds(logs: Floats) -> Floats:
    return np.maximum(0, np.exp(logs) - OFFSET_S).round()


def _quantile(misses: Floats, is_final: Flags, share: float) -> float:
    """By Kaplan-Meier, since the miss of a job that still waits is only a least one. 0 if they do not say."""
    order = np.lexsort((~is_final, misses))
    beyond = np.cumprod(1 - is_final[order] / np.arange(len(order), 0, -1))
    reached = misses[order][beyond <= 1 - share]
    return float(reached[0]) if len(reached) else max(0.0, misses.max()) * (share > 0.5)


class Correction:
    """From the earlier `samples`. Jobs that have waited already go on waiting differently from new ones."""

    def __init__(self, samples: pl.DataFrame, time: int) -> None:
        is_withdrawn = pl.col("start_s").is_null() & (pl.col("left_s") < time).fill_null(False)
        # One that was still waiting counts for as long as it had.
        real = pl.min_horizontal("start_s", time) - pl.col("at_s")
        known = samples.filter(pl.col("at_s") < time, ~is_withdrawn).with_columns(
            real_s=real, has_started=(pl.col("start_s") < time).fill_null(False)
        )
        self._parts = [(these, _Part(known.filter(these))) for these in (IS_NEW, ~IS_NEW)]

    def applied(self, samples: pl.DataFrame) -> pl.DataFrame:
        """With what the models make of them, and the forecast."""
        rows = samples.with_row_index("place")
        return (
            pl.concat(part.applied(rows.filter(these)) for these, part in self._parts)
            .sort("place")
            .drop("place")
        )


class _Part:
    def __init__(self, known: pl.DataFrame) -> None:
        real = logged(known["real_s"].to_numpy())
        self._models = []
        if len(known) >= FEWEST_TO_LEARN:
            import lightgbm  # It is slow to import, and short histories do without.

            data = lightgbm.Dataset(known.select(FEATURES).to_numpy(), real, params=SETTINGS)
            self._models = [lightgbm.train(SETTINGS | {"alpha": q}, data, ROUNDS) for q in QUANTILES]
        # Each sample has what was learnt before it, so these errors are of forecasts and not of fits.
        learnt, replayed = (logged(known.select(names).to_numpy()) for names in (LEARNT, REPLAYED))
        tried = np.flatnonzero(np.isfinite(learnt[:, 1]))[-MOST_CALIBRATING:]
        misses = [abs(each[tried, 1] - real[tried]).sum() for each in (learnt, replayed)]
        self._has_learnt = len(tried) >= FEWEST_TO_CALIBRATE and misses[0] < misses[1]
        past = learnt if self._has_learnt else replayed
        waited = np.flatnonzero(past[:, 1] > np.log(OFFSET_S))[-MOST_CALIBRATING:]
        has_started = known["has_started"].to_numpy()[waited]
        self._widening = np.zeros(3)
        for end in (0, 2) if len(waited) >= FEWEST_TO_CALIBRATE else ():
            self._widening[end] = _quantile(real[waited] - past[waited, end], has_started, QUANTILES[end])

    def applied(self, samples: pl.DataFrame) -> pl.DataFrame:
        replayed = samples.select(REPLAYED).to_numpy().reshape(-1, 3)
        learnt = np.full_like(replayed, np.nan)
        if self._models and len(samples):
            features = samples.select(FEATURES).to_numpy()
            learnt = _seconds(
                np.sort(np.array([model.predict(features, num_threads=1) for model in self._models]).T)
            )
        waits = _seconds(logged(learnt if self._has_learnt else replayed) + self._widening)
        waits[:, 0], waits[:, 2] = waits[:, :2].min(axis=1), waits[:, 1:].max(axis=1)
        starts = waits.astype(np.int64) + samples["at_s"].to_numpy()[:, None]
        return samples.with_columns(
            *(pl.Series(name, learnt[:, i]) for i, name in enumerate(LEARNT)),
            *(pl.Series(name, starts[:, i]) for i, name in enumerate(STARTS)),
            method=pl.lit("corrected" if self._has_learnt else "replayed"),
        )
