import json

import pytest

from tests.pipelines.readers.kubernetes.dumps import (
    PRODUCT,
    VERSIONS,
    Kueue,
    assumed,
    listing,
    node,
    read,
    rows,
)
from whywait._errors import WhywaitError
from whywait._systems.kubernetes.api.parsing import Parser
from whywait._systems.kubernetes.api.quotas import quota_rows

LIMITS = ("tenant", "parent", "gpus", "ceiling", "lendable")


@pytest.fixture(params=VERSIONS)
def kueue(request):
    return Kueue(request.param)


def quotas(objects, columns=LIMITS, **flavor_types):
    (document,) = Parser().parse(json.dumps(listing(objects)), "queues.json")
    return [tuple(map(row.get, columns)) for row in quota_rows(document.objects, flavor_types)]


def test_a_queue_without_a_cohort_neither_borrows_nor_lends(kueue):
    assert quotas([kueue.cluster_queue("a", default=8)]) == [("a", None, 8, 8, 0)]


def test_cohorts_add_their_own_quota_to_their_childrens(kueue):
    objects = [
        kueue.cluster_queue("a", "a", default=(9, 1, None)),
        kueue.cluster_queue("b", "a", default=(12, None, 1)),
        kueue.cohort("a", "root", default=(4, 10, 2)),
        kueue.cluster_queue("c", "root", default=5),
    ]
    assert quotas(objects) == [
        ("a", "cohort:a", 9, 10, None),
        ("b", "cohort:a", 12, None, 1),
        ("c", "cohort:root", 5, None, None),
        ("cohort:a", "cohort:root", 25, 35, 2),
        ("cohort:root", None, 30, 30, 0),
    ]


def test_each_flavor_has_a_row_in_the_queues_order(kueue):
    queue = kueue.cluster_queue("a", "all", weight="500m", cpu=(10, 5), spot=(4, 1, None), reserved=(8, 2, 3))
    columns = ("flavor", "gpu_type", "gpus", "ceiling", "lendable", "guaranteed_cpus", "cpus", "weight")
    assert quotas([queue], columns, spot="A", reserved="A") == [
        ("spot", "A", 4, 5, None, 10, 15, 0.5),
        ("reserved", "A", 8, 10, 3, 10, 15, 0.5),
        ("spot", "A", 4, 4, 0, 10, 10, None),
        ("reserved", "A", 8, 8, 0, 10, 10, None),
    ]


def test_cpus_are_limited_at_the_most_that_borrowing_reaches(kueue):
    objects = [
        kueue.cluster_queue("a", "x", cpu=(10, 5), default=1),
        kueue.cluster_queue("b", "x", cpu=20, default=1),
    ]
    assert quotas(objects, ("tenant", "cpus")) == [("a", 15), ("b", None), ("cohort:x", 30)]


def test_a_cycle_of_cohorts_is_named(kueue):
    with pytest.raises(WhywaitError, match="Cohort x is its own ancestor"):
        quotas([kueue.cohort("x", "y"), kueue.cohort("y", "x")])


def test_without_nodes_quotas_stay_in_force_untyped(tmp_path, kueue):
    flavors = [kueue.flavor(name, {PRODUCT: name}) for name in "ah"]
    trace = read(tmp_path, {100: [*flavors, kueue.cluster_queue("a", a=8, h=4), kueue.workload("x")]})
    assert rows(trace.quotas, "flavor", "gpu_type", "gpus") == [("a", None, 8), ("h", None, 4)]


def test_a_change_is_dated_at_the_snapshot_that_shows_it(tmp_path, kueue):
    same = [node("n1"), kueue.workload("x"), *kueue.queue("b", 4, "all")]
    snapshots = {time: same + kueue.queue("a", gpus, "all") for time, gpus in ((100, 8), (200, 8), (300, 16))}
    trace = read(tmp_path, snapshots)
    assert sorted(rows(trace.quotas, "tenant", "gpus", "from_s", "until_s")) == [
        ("a", 8, None, 300),
        ("a", 16, 300, None),
        ("b", 4, None, None),
        ("cohort:all", 12, None, 300),
        ("cohort:all", 20, 300, None),
    ]
    assert "Changes of quota" in assumed(trace)
