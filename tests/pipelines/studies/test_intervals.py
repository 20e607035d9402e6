"""A sweep's figures, its draws, and how often its confidence intervals cover a queue's known mean."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import whywait
from whywait._engine.encode import encode
from whywait._studies.axes import loaded
from whywait._studies.measuring import GROWING, OVERLOADED, TOO_FEW, Measured, interval_rows
from whywait._studies.replays import replay_draw
from whywait_replay.problem.build import prepare

RUN_S, LOAD = 600, 0.7


def queue(seed, jobs=4000, load=LOAD, **columns):
    """M/M/1: one GPU, with random arrivals and run times."""
    random = np.random.default_rng(seed)
    submits, runs = random.exponential(RUN_S / load, jobs).cumsum(), random.exponential(RUN_S, jobs)
    table = {"submit_time": submits.round(), "duration": runs.round(), "gpus": np.ones(jobs)} | columns
    return whywait.make_trace(table, {"node": ["n"], "gpus": [1]})


def known_wait(load):
    return RUN_S * load / (1 - load)


def measured(workload):
    waits = replay_draw(prepare(workload, whywait.load_policy("fifo")))
    return Measured(workload, waits, waits.finished)


def test_intervals_cover_the_known_means_and_their_known_change():
    base, covered, widths = encode(queue(0)).workload, [], []
    for seed in range(300):
        random = np.random.default_rng(seed)
        gaps, runs = (random.exponential(mean, len(base.jobs.duration)) for mean in (RUN_S / LOAD, RUN_S))
        jobs = base.jobs._replace(eligible=gaps.cumsum().astype(int), duration=runs.round().astype(int))
        busy = replace(base, jobs=jobs)
        calm, _ = loaded(busy, whywait.load_policy("fifo"), 0.8)
        wait, completion, _ = interval_rows(measured(calm), measured(busy), None)
        if not wait["withheld"]:
            change = known_wait(LOAD) - known_wait(0.8 * LOAD)
            covered.append(
                [
                    wait["ci_low"] <= known_wait(LOAD) <= wait["ci_high"],
                    completion["ci_low"] <= known_wait(LOAD) + RUN_S <= completion["ci_high"],
                    wait["change_ci_low"] <= change <= wait["change_ci_high"],
                ]
            )
            widths.append((wait["ci_high"] - wait["ci_low"]) / wait["value"])
    # Of 300 true 95% intervals, under 91% cover one time in a thousand.
    assert len(covered) > 285 and all(0.91 <= share <= 0.99 for share in np.mean(covered, axis=0))
    assert np.median(widths) < 1  # An interval could also cover by saying nothing.


@pytest.mark.parametrize(
    ("trace", "reason"),
    [
        (lambda: queue(0, 150), TOO_FEW),
        (lambda: queue(0, 1000, 1.2), OVERLOADED),
        (lambda: queue(0, 1000, duration=np.linspace(1, 1300, 1000).round()), GROWING),
    ],
)
def test_no_interval_is_given_without_a_steady_queue(trace, reason):
    own = measured(encode(trace()).workload)
    rows = list(interval_rows(own, own, None))
    assert {(row["ci_low"], row["change_ci_high"], row["withheld"]) for row in rows} == {(None, None, reason)}


@pytest.fixture(scope="module")
def results():
    submits = np.arange(400) * 700
    columns = {"submit_time": submits, "eligible_time": submits + 30, "gpus": np.arange(400) % 9 > 0}
    columns["gpus"] = columns["gpus"].astype(int)
    return whywait.replay(queue(1, 400, **columns), ["fifo", "sjf"], ranges=False)


def test_a_sweeps_figures_are_those_of_the_runs(results):
    points, figures = results.sweep().sort("policy"), ["compared_jobs", "mean_completion_s", "mean_slowdown"]
    assert points.select(figures).to_numpy() == pytest.approx(
        results.table("measures").select(figures).to_numpy()
    )
    waits = ["mean_wait_s", "p99_wait_s", "p50_completion_s"]
    assert points.select(waits).to_numpy() == pytest.approx(
        results.table("by_policy").select(waits).to_numpy()
    )
    rows = results.table("sweep_intervals", "sjf").sort("figure")
    assert rows["value"].to_list() == list(
        points.select("mean_completion_s", "mean_slowdown", "mean_wait_s").row(1)
    )
    assert ((rows["ci_low"] < rows["value"]) & (rows["value"] < rows["ci_high"])).all()


def test_the_seed_and_the_number_of_draws_are_chosen_and_each_draw_is_kept(results):
    def draws(**options):
        point = results.sweep(**options).row(1, named=True)
        waits = results.table("sweep_draws", "sjf").sort("draw")["mean_wait_s"]
        assert (waits[0], waits.min(), waits.max()) == tuple(
            point[f"mean_wait{end}_s"] for end in ("", "_low", "_high")
        )
        assert (point["draws"], point["seed"]) == (len(waits) - 1, options.get("seed", 0))
        return waits.to_list()

    usual, more, other = draws(), draws(draws=12), draws(draws=12, seed=7)
    assert len(more) == 13 and more[: len(usual)] == usual and other == draws(draws=12, seed=7)
    assert set(other) & set(more) == {usual[0]}


@pytest.mark.parametrize(
    "options", [{"draws": 3}, {"draws": 1001}, {"draws": 4.5}, {"seed": -1}, {"seed": "a"}]
)
def test_bad_draws_and_seeds_are_refused(results, options):
    with pytest.raises(whywait.WhywaitError, match="Give a whole number from"):
        results.sweep(**options)


def test_a_distribution_holds_the_jobs_own_figures(results):
    jobs = results.table("job_measures", "sjf").filter("compared")
    for row in results.table("distributions", "sjf").to_dicts():
        for column in ("completion_s", "wait_s", "slowdown"):
            below, up_to = jobs.select(
                (pl.col(column) < row[column]).mean().alias("below"), (pl.col(column) <= row[column]).mean()
            ).row(0)
            assert below <= row["share"] <= up_to
