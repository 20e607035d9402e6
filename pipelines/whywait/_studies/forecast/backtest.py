"""Forecasting history's jobs as each became eligible, from what was known then."""

import hashlib
import math
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from whywait._model.forecast import SAMPLES
from whywait._model.tables import conform
from whywait._progress import each
from whywait._studies.forecast.correction import Correction
from whywait._studies.forecast.features import Features
from whywait._studies.forecast.futures import Futures
from whywait._studies.forecast.past import Past
from whywait_replay.compiled.records import NEVER, Flags, Floats, Ints

EARLIER = 0.3  # of the jobs, which are not scored
SCORED_JOBS = 2000
# The nth job teaches with a chance of this over n, so that no forecast depends on how many jobs follow it.
TEACHING = 400
OTHERS = 2  # waiting jobs that are forecast beside it, as a live forecast's are
GROWTH = 1.2  # of the number of jobs, after which the correction is learnt again
FEWEST_DRAWS, MOST_DRAWS, ROWS_PER_MOMENT = 3, 9, 3000


def _lots(past: Past, rows: Ints, salt: bytes) -> Floats:
    """A number below one that depends on the job's id alone."""
    digests = (
        hashlib.blake2b(name.encode(), digest_size=6, salt=salt).digest() for name in past.job_id[rows]
    )
    return np.array([int.from_bytes(digest) for digest in digests]) / 2**48


def _first_attempts(past: Past) -> Ints:
    return np.flatnonzero(past.is_first & (past.eligible < past.trace.observed_until_s))


def backtest(futures: Futures) -> pl.DataFrame:
    """SAMPLES."""
    past = futures.past
    rows = _first_attempts(past)
    teaches = _lots(past, rows, b"teach") * np.arange(len(rows)) < TEACHING
    later = np.flatnonzero((past.start[rows] < NEVER) & (np.arange(len(rows)) >= int(EARLIER * len(rows))))
    is_scored = np.zeros(len(rows), bool)
    is_scored[later[np.argsort(_lots(past, rows[later], b"score"))[:SCORED_JOBS]]] = True
    return _in_turn(futures, rows, teaches, is_scored)


def short_backtest(futures: Futures, most: int) -> pl.DataFrame:
    """Of so many of the later jobs, each of which both teaches and is scored."""
    past = futures.past
    rows = _first_attempts(past)
    later = np.arange(int(EARLIER * len(rows)), len(rows))
    is_chosen = np.zeros(len(rows), bool)
    is_chosen[later[np.argsort(_lots(past, rows[later], b"score"))[:most]]] = True
    return _in_turn(futures, rows, is_chosen, is_chosen & (past.start[rows] < NEVER))


def _in_turn(futures: Futures, rows: Ints, teaches: Flags, is_scored: Flags) -> pl.DataFrame:
    past, features, chosen = futures.past, Features(futures.past), np.flatnonzero(teaches | is_scored)
    done = SAMPLES.to_frame()
    numbers = each("forecasting earlier jobs", chosen.tolist())
    for stage, group in groupby(numbers, key=lambda n: int(math.log(max(1, n), GROWTH))):
        parts = [_sample(futures, features, rows[n], teaches[n], is_scored[n]) for n in group]
        samples = pl.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
        at = samples["row"].to_numpy()
        samples = samples.with_columns(
            job_id=past.job_id[at],
            start_s=pl.Series(past.start[at]).replace(NEVER, None),
            left_s=pl.Series(past.end[at]).replace(NEVER, None),
        )
        since = past.eligible[rows[min(int(GROWTH**stage), len(rows) - 1)] if stage else 0]
        done = done.vstack(conform(Correction(done.filter("teaches"), since).applied(samples), SAMPLES))
    return done


def _sample(futures: Futures, features: Features, row: int, teaches: bool, is_scored: bool) -> dict[str, Any]:
    past = futures.past
    moment = past.at(int(past.eligible[row]), is_over=False)
    if row not in moment.waiting:  # It was cancelled within the second.
        moment = moment._replace(waiting=np.sort(np.append(moment.waiting, row)))
    others = moment.waiting[moment.waiting != row]
    others = np.random.default_rng(row).permutation(others)[: OTHERS * teaches]
    asked, draws = (
        np.append(row, others),
        min(MOST_DRAWS, max(FEWEST_DRAWS, ROWS_PER_MOMENT // futures.size(moment))),
    )
    return features.of(moment, asked, futures.waits(moment, asked, draws)) | {
        "row": asked,
        "at_s": np.full(len(asked), moment.time),
        "teaches": np.full(len(asked), teaches),
        "is_scored": (asked == row) & is_scored,
    }
