"""The rows behind the charts over time, against answers worked by hand."""

import pytest

from tests.analytics.worlds import HOUR, SCATTERED, cluster, job, one, world
from whywait_analytics.facts import Facts
from whywait_analytics.timegrid import TimeGrid

STATES = ("allocated_gpus", "beside_jobs_gpus", "empty_node_gpus", "out_of_service_gpus")


def states_at(facts, at_s):
    return [tuple(row[state] for state in STATES) for row in facts.nodes.where(at_s=at_s)]


def test_nodes_show_the_fragments_that_kept_a_job_waiting_and_a_node_that_comes_late():
    nodes = [*cluster(4, 4), {"node": "n10", "gpus": 4, "from_time": HOUR + HOUR // 2}]
    facts = Facts(world(SCATTERED, nodes), "t")
    assert states_at(facts, 0) == states_at(facts, HOUR - 60) == [(3, 1, 0, 0), (3, 1, 0, 0), (0, 0, 0, 4)]
    assert states_at(facts, HOUR) == [(2, 2, 0, 0), (0, 0, 4, 0), (0, 0, 0, 4)]
    assert states_at(facts, 2 * HOUR - 60)[2] == (0, 0, 4, 0)


def test_grouping_thousands_of_nodes_does_not_pass_full_and_empty_ones_off_as_fragments():
    def totals(gpus, jobs):
        facts = Facts(world([job(str(n), 0, HOUR, gpus) for n in range(jobs)], cluster(*[8] * 2000)), "t")
        bands = states_at(facts, 0)
        assert len(bands) == 40
        return [sum(column) for column in zip(*bands, strict=True)]

    # The same 8,080 GPUs are allocated in both.
    assert totals(8, 1010) == [8080, 0, 7920, 0]
    assert totals(5, 1616) == [8080, 3 * 1616, 8 * 384, 0]


def test_a_tenant_is_held_against_its_quota_of_the_time_and_a_parent_covers_its_children():
    # Buckets are a minute long. Red holds 2 GPUs for the first 90 s.
    jobs = [job("a", 0, 90, 2), job("b", 0, 2 * HOUR, 1, "blue")]
    quotas = [
        {"tenant": "lab", "gpus": 6, "from_time": 0},
        {"tenant": "red", "gpus": 2, "parent": "lab", "from_time": 0},
        {"tenant": "red", "gpus": 4, "parent": "lab", "from_time": 120},
        {"tenant": "blue", "gpus": 1, "parent": "lab", "from_time": 0},
    ]
    table = Facts(world(jobs, cluster(8), quotas), "t").quotas()
    found = {
        tenant: [(row["allocated_gpus"], row["quota_gpus"]) for row in table.where(tenant=tenant)[:3]]
        for tenant in ("red", "lab")
    }
    assert found == {"red": [(2, 2), (1, 2), (0, 4)], "lab": [(3, 6), (2, 6), (1, 6)]}


def test_the_pictures_add_up_to_the_views(demo):
    facts = Facts(demo, "demo")
    held = sum(row["allocated_gpus"] for row in facts.quotas().rows) * facts.quota_grid.step_s / HOUR
    assert held == pytest.approx(facts.gpu_hours["allocated_gpu_h"], rel=1e-4)
    for cause in facts.table("causes").rows:
        view = one(demo, f"FROM causes WHERE policy = 'fifo' AND cause = '{cause['cause']}'")
        assert cause == pytest.approx({column: view[column] for column in cause})
        assert sum(row[f"{cause['cause']}_job_h"] for row in facts.arrivals.rows) == pytest.approx(
            view["job_h"]
        )


@pytest.mark.parametrize(
    ("first", "last"), [(0, 0), (59, 61), (-5000, 7), (1_767_571_546, 1_769_988_588), (1, 10**10)]
)
def test_a_grid_holds_its_span_in_few_enough_buckets(first, last):
    for grid in (TimeGrid.rounded(first, last, 12), TimeGrid.exact(first, last + 1, 12)):
        assert grid.origin_s <= first and last < grid.until_s and 1 <= grid.steps <= 12
