"""Forecasting when a trace's pending jobs will start."""

import polars as pl

from whywait._api.policies import PolicyLike, load_policy
from whywait._errors import WhywaitError
from whywait._model.forecast import STARTS
from whywait._model.trace import Trace
from whywait._pseudonyms.policies import policy_for
from whywait._pseudonyms.traces import pseudonyms_in
from whywait._services.forecast.answer import Answer, Question, answer, cycle_of
from whywait._services.forecast.sources import backtest_of, require_forecasts
from whywait._services.forecast.text import answer_text
from whywait._studies.forecast.live import forecasting_policy
from whywait._studies.forecast.scores import backtest_text, errors
from whywait_replay.policy.parts import Policy


class Backtest:
    """`forecasts` has each job's, and `errors` sets them beside simple rivals. It prints as a summary."""

    def __init__(self, samples: pl.DataFrame, policy: Policy) -> None:
        self.forecasts = samples.filter("is_scored").select("job_id", "at_s", "start_s", *STARTS, "method")
        self.errors, self._samples, self._policy = errors(samples), samples, policy

    def __repr__(self) -> str:
        return backtest_text(self._samples, self._policy.name, cycle_of(self._policy))


class Forecast:
    """`jobs` has a row for each, and `sooner` the changes that would help a single one."""

    def __init__(self, found: Answer) -> None:
        self.jobs, self.sooner, self.notes, self._text = (
            found.jobs,
            found.sooner,
            found.notes,
            answer_text(found),
        )

    def __repr__(self) -> str:
        return self._text


def backtest(trace: Trace, policy: PolicyLike | None = None) -> Backtest:
    """Forecast the later jobs as each became eligible, from what was known then."""
    chosen = _policy(trace, policy)
    return Backtest(backtest_of(trace, chosen), chosen)


def now(
    trace: Trace,
    *,
    job: str | int | None = None,
    user: str | None = None,
    tenant: str | None = None,
    trial: str | None = None,
    backtest: Backtest | None = None,
) -> Forecast:
    """Why jobs are pending at the trace's last moment, and when they will start. `trial` is `--try`.

    With a `backtest`, it replays that one's policy, and is corrected by what that found.
    """
    policy, names = backtest._policy if backtest else _policy(trace, None), pseudonyms_in(trace)
    asked = {"job_id": None if job is None else str(job), "user": user, "tenant": tenant}
    job, user, tenant = [
        names.of_typed(column, name) if names and name else name for column, name in asked.items()
    ]
    return Forecast(
        answer(trace, policy, Question(job, user, tenant, trial), backtest._samples if backtest else None)
    )


def _policy(trace: Trace, given: PolicyLike | None) -> Policy:
    if not isinstance(trace, Trace):
        raise WhywaitError(f"Give a trace from load_trace or make_trace, not a {type(trace).__name__}.")
    if given is None:
        return forecasting_policy(trace)
    require_forecasts(policy := load_policy(given))
    return policy_for(pseudonyms_in(trace), policy)
