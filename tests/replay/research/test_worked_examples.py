"""The papers' worked examples, and the solvers against brute force."""

from itertools import product

import numpy as np
import pytest
from pytest import approx

from whywait_replay.allocators import time_shares
from whywait_replay.allocators.assignment import Assignment
from whywait_replay.allocators.gavel import assign_by_priority, priorities
from whywait_replay.allocators.knapsack import best_subset, cheapest_options
from whywait_replay.allocators.pollux import costs_of, restart_factor
from whywait_replay.allocators.themis import auction, rho
from whywait_replay.plugins import Round, no_limits
from whywait_replay.policy.research import Model
from whywait_replay.speed.steps import efficiency, goodput, step_s

GAVEL_SPEEDS = np.array([[40.0, 10], [12, 4], [100, 50]])


def shares(objective, speed, capacity, gpus=None, left_s=None):
    ones = np.ones(len(speed))
    gpus, left_s = (ones if given is None else np.array(given, float) for given in (gpus, left_s))
    return time_shares.time_shares(objective, np.array(speed, float), gpus, left_s, np.array(capacity, float))


def test_themis_finish_time_fairness():
    alone_s = 1000 * 4 / 4
    assert rho(elapsed_s=500, left_s=alone_s * 1.1, alone_s=alone_s, contenders=2) == approx(0.8)


def test_a_winner_keeps_the_fraction_that_it_leaves_to_the_others():
    won, kept = auction(np.ones(3), np.array([4.0, 2, 3]), np.array([2, 2, 2]), room=4)
    assert won.tolist() == [True, False, True]
    assert kept == approx([1 / 2, 1, 1 / 2])  # without either winner, the loser's rho would halve


def test_nobody_pays_when_all_bids_fit():
    won, kept = auction(np.ones(2), np.array([4.0, 2]), np.array([2, 2]), room=4)
    assert won.all() and kept.tolist() == [1, 1]


def test_gavel_gives_each_job_eight_elevenths():
    found = shares("fairness", GAVEL_SPEEDS, [1, 1])
    assert found == approx(np.array([[5, 0], [5, 1], [1, 10]]) / 11, abs=1e-4)
    assert (found * GAVEL_SPEEDS).sum(1) / GAVEL_SPEEDS.mean(1) == approx([8 / 11] * 3, abs=1e-4)


def test_gavel_blind_to_types_gives_two_thirds():
    found = shares("fairness", np.ones((3, 2)), [1, 1])
    assert (found * GAVEL_SPEEDS).sum(1) / GAVEL_SPEEDS.mean(1) == approx([2 / 3] * 3)


def test_gavel_figure_5():
    owed = np.array([[0.6, 0.4, 0], [0.2, 0.6, 0.2], [0.2, 0, 0.8]])
    found = priorities(owed, np.array([[3.0, 1, 0], [1, 3, 0], [0, 0, 4]]))
    assert found == approx(np.array([[0.2, 0.4, 0], [0.2, 0.2, np.inf], [np.inf, 0, 0.2]]))
    given = {"job": np.arange(3), "gpus": np.ones(3), "zone": np.full(3, -1), "capacity": np.ones(3)}
    assignment = Assignment(
        Round(**dict.fromkeys(Round.__annotations__) | given | {"within_limits": no_limits})
    )
    assign_by_priority(assignment, found, owed)
    assert assignment.zone.tolist() == [1, 2, 0]


def test_water_filling_hands_on_what_small_jobs_cannot_use():
    assert shares("fairness", [[1]] * 3, [7], gpus=[1, 4, 8]).ravel() == approx([1, 3 / 4, 3 / 8])


@pytest.mark.parametrize("seed", range(5))
def test_the_closed_form_agrees_with_the_linear_program(seed):
    random = np.random.default_rng(seed)
    worth, gpus = random.uniform(1, 3, (12, 1)), random.choice([1.0, 2, 8], 12)
    program = time_shares._Program(worth, gpus, np.array([20.0]))
    level, _ = program.raise_level(np.zeros(12), np.ones(12, bool))
    found = time_shares.max_min_shares(worth, gpus, np.array([20.0]))
    assert (found * worth).min() == approx(level)
    assert gpus @ found == approx([20])


def test_gavel_fifo_gives_the_oldest_job_the_fastest_type():
    assert shares("fifo", [[4, 1]] * 3, [1, 1]) == approx(np.array([[1, 0], [0, 1], [0, 0]]))


def test_gavel_makespan_ends_all_jobs_together():
    assert shares("makespan", [[1]] * 2, [1], left_s=[300, 100]).ravel() == approx([3 / 4, 1 / 4])


def test_pollux_goodput():
    model = Model(
        sample_s=0.3 / 256,
        node_sync_s=(0.4, 0),
        overlap=2,
        gpu_batch=(1, 256),
        total_batch=(128, 4096),
        noise=(1000,),
    )
    assert efficiency(1000, 128, 512) == approx(0.74603, abs=1e-5)
    assert step_s(model, 2, 1, 512) == approx(0.5)
    assert step_s(model, 2, 1, 1024) == approx(0.3 + 0.5)  # one pass is accumulated
    assert goodput(model, 2, 1, 512) == approx([763.94], abs=0.005)


def test_pollux_restart_penalty_and_power_mean():
    assert restart_factor(600, 2, 30) == approx(0.857143)
    assert 1 / costs_of(np.array([1.0, 3]), -1).mean() == approx(1.5)


@pytest.mark.parametrize("power", [-10, -1, 0, 0.5, 1])
def test_more_speed_costs_less_at_any_power(power):
    assert (np.diff(costs_of(np.array([0.001, 1, 3]), power)) < 0).all()


@pytest.mark.parametrize("seed", range(10))
def test_the_auction_finds_the_best_subsets(seed):
    random = np.random.default_rng(seed)
    values, sizes = random.random(7), random.integers(1, 12, 7)
    subsets = np.array([chosen for chosen in product([False, True], repeat=7) if sizes @ chosen <= 10])
    taken, without = best_subset(values, sizes, 10)
    assert sizes @ taken <= 10 and values @ taken == approx((subsets @ values).max())
    assert without == approx([(subsets[~subsets[:, item]] @ values).max() for item in range(7)])


def test_pricing_comes_close_to_the_best_mean_speedup():
    sizes, random, reached = np.array([0.0, 1, 2, 3, 4, 6, 8]), np.random.default_rng(0), []
    every = np.array(list(product(range(7), repeat=5)))
    for _ in range(200):
        room = random.integers(3, 30)
        speedups = sizes ** random.uniform(0.3, 1, (5, 1)) * random.uniform(0.7, 1, (5, 7))
        costs = costs_of(speedups + 1e-3, -1)
        chosen, _ = cheapest_options(costs, np.tile(sizes, (5, 1)), room, 10 ** random.uniform(-8, 8))
        assert sizes[chosen].sum() <= room
        best = costs[range(5), every[sizes[every].sum(1) <= room]].sum(1).min()
        reached.append(best / costs[range(5), chosen].sum())
    assert np.mean(reached) > 0.99 and min(reached) > 0.9
