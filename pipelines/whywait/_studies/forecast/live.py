"""Forecasting the jobs that are pending at a trace's last moment."""

import numpy as np
import polars as pl

from whywait._model.forecast import FORECASTS, SAMPLES, STARTS
from whywait._model.queue import STUCK
from whywait._model.trace import Trace
from whywait._policies.presets import preset
from whywait._studies.forecast.backtest import short_backtest
from whywait._studies.forecast.correction import REPLAYED, Correction
from whywait._studies.forecast.features import Features
from whywait._studies.forecast.futures import HORIZON_S, Futures
from whywait._studies.forecast.past import Past
from whywait._systems import system_of
from whywait._systems.site import site_policy
from whywait_replay.policy.parts import Policy

FEWEST_DRAWS, MOST_DRAWS, ROWS_TO_REPLAY = 9, 49, 40_000
FEWEST_CHECKS, MOST_CHECKS, ROWS_TO_CHECK = 20, 60, 30_000


def forecasting_policy(trace: Trace) -> Policy:
    """It is not the preset closest to history, which a backtest could know only from the future."""
    return site_policy(trace.site) or preset(next(iter(system_of(trace.format).presets), "easy"))


class Outlook:
    def __init__(self, trace: Trace, pending: pl.DataFrame, policy: Policy) -> None:
        """The first two are from `with_the_queue`."""
        past = Past(trace, pending.drop_nulls("hold"))
        self._futures, self.moment = Futures(past, policy), past.at(trace.observed_until_s, is_over=True)
        later = pl.DataFrame({"job_id": past.job_id}).with_row_index("row").slice(self.moment.known)
        later = later.join(pending.filter(~pl.col("hold").is_in(STUCK)), "job_id", maintain_order="left")
        since = pl.max_horizontal("not_before_s", self.moment.time)
        self._unready = dict(later.select("row", since).iter_rows())
        self._size = self._futures.size(self.moment) + len(later)
        self.draws = min(MOST_DRAWS, max(FEWEST_DRAWS, ROWS_TO_REPLAY // self._size))

    def checked(self) -> pl.DataFrame:
        """As much of a backtest as takes a moment, if that is enough to say anything."""
        jobs = min(MOST_CHECKS, ROWS_TO_CHECK // self._size)
        return short_backtest(self._futures, jobs) if jobs >= FEWEST_CHECKS else SAMPLES.to_frame()

    def starts(self, job_ids: pl.Series, correction: Correction) -> pl.DataFrame:
        """Of those of these jobs that can start unaided."""
        past, moment = self._futures.past, self.moment
        asked = np.concatenate([moment.waiting, np.array([*self._unready], np.int64)])
        asked = asked[past.job_id[asked].is_in(job_ids.implode()).to_numpy()]
        if not len(asked):
            return FORECASTS.to_frame().select("job_id", *STARTS, "method", "waited_s", is_starved=False)
        waits = self._futures.waits(moment, asked, self.draws, self._unready)
        samples = pl.DataFrame(Features(past).of(moment, asked, waits)).with_columns(
            job_id=past.job_id[asked], at_s=pl.lit(moment.time, pl.Int64)
        )
        # Only eligible jobs were learnt from.
        is_eligible = pl.col("waited_s") >= 0
        starts = {
            name: pl.when(pl.col(replayed) < HORIZON_S).then(
                pl.when(is_eligible)
                .then(name)
                .otherwise(moment.time + pl.col(replayed).round().cast(pl.Int64))
            )
            for name, replayed in zip(STARTS, REPLAYED, strict=True)
        }
        found = correction.applied(samples).select(
            "job_id",
            **starts,
            method=pl.when(is_eligible).then("method").otherwise(pl.lit("replayed")),
            waited_s=pl.when(is_eligible).then(pl.col("waited_s").cast(pl.Int64)),
        )
        found = found.with_columns(is_starved=pl.Series(waits.is_starved) & (found["method"] == "replayed"))
        return found.with_columns(start_p90_s=pl.when(~pl.col("is_starved")).then("start_p90_s"))
