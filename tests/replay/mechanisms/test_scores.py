"""Scores of nodes, against the examples of Kubernetes, Volcano, YuniKorn, Nomad and FGD."""

from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from whywait_replay.cluster import scores
from whywait_replay.cluster.state import Device, Node, Search, TypicalWorker
from whywait_replay.compiled.records import GPU, NONE, single, table


def node(capacity, used=(0, 0, 0)):
    """Amounts are (GPUs, CPUs, memory)."""
    (gpus, cpus, memory), free = capacity, np.subtract(capacity, used)
    return single(
        Node,
        gpus=gpus,
        whole=free[0],
        cpus=cpus * GPU,
        free_cpus=free[1] * GPU,
        memory=memory,
        free_memory=free[2],
    )


def seeking(pod, weights=(0, 1, 1)):
    weighted = {"gpu_weight": weights[0], "cpu_weight": weights[1], "memory_weight": weights[2]}
    return SimpleNamespace(
        search=single(Search, gpus=pod[0] * GPU, cpus=pod[1] * GPU, memory=pod[2], **weighted)
    )


@pytest.mark.parametrize(
    ("rule", "weights", "expected"),
    [(scores.MOST_ALLOCATED, (5, 3, 1), [59, 69]), (scores.LEAST_ALLOCATED, (0, 1, 1), [56, 12])],
)
def test_kubernetes(rule, weights, expected):
    both = node((4, 8, 1024), used=(1, 1, 256)), node((8, 8, 1024), used=(2, 6, 512))
    assert [scores.weighted_score(seeking((2, 2, 256), weights), one, rule) for one in both] == expected


@pytest.mark.parametrize(("plugin", "weights", "expected"), [(10, (7, 2, 3), 531.25), (1, (23, 1, 1), 50.5)])
def test_volcano_binpack(plugin, weights, expected):
    score = scores.weighted_score(seeking((2, 2, 10), weights), node((4, 4, 16)), scores.BINPACK)
    assert plugin * score == approx(expected)


def test_binpack_ignores_what_the_pod_does_not_ask_for():
    assert scores.weighted_score(seeking((0, 2, 0)), node((4, 4, 16), (0, 0, 16)), scores.BINPACK) == 50


@pytest.mark.parametrize(("weights", "expected"), [((0, 1, 1), 70), ((0, 4, 1), 82)])
def test_yunikorn_use(weights, expected):
    busy = node((8, 10, 10), used=(0, 9, 5))
    assert scores.weighted_score(seeking((1, 1, 1), weights), busy, scores.LEAST_USED) == approx(expected)


@pytest.mark.parametrize(("taken", "expected"), [(10, 18), (5, 13.675), (0, 0)])
def test_nomad(taken, expected):
    assert scores.nomad_score(seeking((1, taken, taken)), node((8, 10, 10))) == approx(expected, abs=1e-3)


def partly_used_node():
    """Three GPUs with 0.3, 1.0 and 0.5 free, where workers ask for 0.5, 1 or 2."""
    return SimpleNamespace(
        nodes=table(Node, 1, bit=1, gpus=3, whole=1, shared_free=800, free_cpus=64 * GPU, last_device=3),
        devices=table(Device, 3, used=[700, 0, 500]),
        typical_workers=table(TypicalWorker, 3, gpus=[500, 1000, 2000], share=[0.5, 0.3, 0.2]),
        members=np.ones((1, 1), np.int64),
        search=single(Search, gpus=500),
    )


@pytest.mark.parametrize(("gpus", "device", "expected"), [(0, NONE, 750), (500, 2, 500), (500, 1, 800)])
def test_fgd_fragmentation(gpus, device, expected):
    assert scores.fragmentation(partly_used_node(), 0, gpus, 0, device) == approx(expected)


def test_fgd_takes_the_gpu_that_leaves_least():
    assert scores.least_fragmenting(partly_used_node(), 0) == approx((500, 2))
