"""Correcting replays, and calibrating their ranges, on forecasts whose outcome was known by then."""

import numpy as np
import polars as pl

from whywait._model.forecast import FEATURES, STARTS
from whywait._studies.forecast.features import QUANTILES
from whywait_replay.compiled.records import Floats

OFFSET_S = 60  # Errors are ratios of waits, and this keeps a few seconds from counting for much.
FEWEST_TO_LEARN, FEWEST_TO_CALIBRATE = 500, 100
MOST_CALIBRATING = 1000  # the latest
ROUNDS = 80
SETTINGS = {
    "objective": "quantile",
    "learning_rate": 0.1,
    "num_leaves": 15,
    "min_data_in_leaf": 30,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
REPLAYED = ["replay_p10_s", "replay_p50_s", "replay_p90_s"]
LEARNT = ["learnt_p10_s", "learnt_p50_s", "learnt_p90_s"]


def logged(seconds: Floats) -> Floats:
    return np.log(seconds + OFFSET_S)


def _seconds(logs: Floats) -> Floats:
    return np.maximum(0, np.exp(logs) - OFFSET_S).round()


class Correction:
    """From the earlier `samples`. One that was still waiting at `time` counts for as long as it had."""

    def __init__(self, samples: pl.DataFrame, time: int) -> None:
        is_withdrawn = pl.col("start_s").is_null() & (pl.col("left_s") < time).fill_null(False)
        known = samples.filter(pl.col("at_s") < time, ~is_withdrawn)
        real = logged(
            known.select(pl.min_horizontal("start_s", time) - pl.col("at_s")).to_series().to_numpy()
        )
        self._models = []
        if len(known) >= FEWEST_TO_LEARN:
            import lightgbm  # It is slow to import, and short histories do without.

            errors = real - logged(known["replay_p50_s"].to_numpy())
            data = lightgbm.Dataset(known.select(FEATURES).to_numpy(), errors, params=SETTINGS)
            self._models = [lightgbm.train(SETTINGS | {"alpha": q}, data, ROUNDS) for q in QUANTILES]
        # Each sample has what was learnt before it, so these errors are of forecasts and not of fits.
        learnt, replayed = (logged(known.select(names).to_numpy()) for names in (LEARNT, REPLAYED))
        tried = np.flatnonzero(np.isfinite(learnt[:, 1]))
        misses = [abs(each[tried, 1] - real[tried]).sum() for each in (learnt, replayed)]
        self.has_learnt = len(tried) >= FEWEST_TO_CALIBRATE and misses[0] < misses[1]
        past = learnt if self.has_learnt else replayed
        is_new = (known["waited_s"] == 0).to_numpy()
        self._widening = np.zeros((2, 3))
        self.is_calibrated = False
        for new in (0, 1):
            like = np.flatnonzero((is_new == new) & (past[:, 1] > logged(np.zeros(1))))[-MOST_CALIBRATING:]
            if len(like) >= FEWEST_TO_CALIBRATE:
                self.is_calibrated = True
                for end in (0, 2):
                    self._widening[new, end] = np.quantile(real[like] - past[like, end], QUANTILES[end])

    def applied(self, samples: pl.DataFrame) -> pl.DataFrame:
        """With what the models make of them, and the forecast."""
        replayed = logged(samples.select(REPLAYED).to_numpy())
        learnt = np.full_like(replayed, np.nan)
        if self._models:
            features = samples.select(FEATURES).to_numpy()
            errors = np.array([model.predict(features, num_threads=1) for model in self._models]).T
            learnt = _seconds(replayed[:, [1]] + np.sort(errors))
        is_new = (samples["waited_s"] == 0).to_numpy().astype(int)
        waits = _seconds((logged(learnt) if self.has_learnt else replayed) + self._widening[is_new])
        waits[:, 0], waits[:, 2] = waits[:, :2].min(axis=1), waits[:, 1:].max(axis=1)
        starts = waits.astype(np.int64) + samples["at_s"].to_numpy()[:, None]
        return samples.with_columns(
            *(pl.Series(name, learnt[:, i]) for i, name in enumerate(LEARNT)),
            *(pl.Series(name, starts[:, i]) for i, name in enumerate(STARTS)),
            method=pl.lit("corrected" if self.has_learnt else "replayed"),
        )
