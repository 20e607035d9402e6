"""Whose GPUs were idle, and keeping measurements over time."""

import random
from collections import Counter

import pytest

from whywait._services.monitoring import merging
from whywait._store.manifest import USE, read_manifest

IDLE, BUSY = [0] * 10, [80] * 10
PAIR = [("a", "red", 0, 10, {"n1": 2}), ("b", "blue", 0, 10, {"n1": 1})]


def gpus(site, *values, **labels):
    return [site.series(gpu, own, **labels) for gpu, own in enumerate(values)]


def test_free_gpus_are_not_idle_and_jobs_are_cut_to_the_second(site):
    site.ingest([("a", "red", 0.5, 10, {"n1": 2})])
    said = site.measure(*gpus(site, BUSY, [0] * 4 + [40] * 6, IDLE, IDLE))
    assert site.minutes("job_id") == {"a": (19, 3.5)}
    assert site.rows("SELECT coverage, mean_utilisation FROM utilisation") == [(1, pytest.approx(10 / 19))]
    assert "Measurements cover 100%" in said


def test_absent_is_unknown_not_idle(site):
    site.ingest([("a", "red", 0, 10, {"n1": 4}), ("b", "blue", 0, 10, {"n2": 4})], {"n1": 4, "n2": 4})
    said = site.measure(*gpus(site, [0, 0, None, None, 0, "NaN", 2147483632, -1, 0, 0], BUSY))
    assert site.minutes("job_id") == {"a": (15, 5), "b": (0, None)}
    assert site.rows("SELECT coverage FROM utilisation") == [(15 / 80,)]
    assert "unknown, not idle" in " ".join(said.split())
    assert "a blank: 3." in " ".join(said.split())


def test_an_idle_gpu_that_may_be_a_free_one_is_unknown(site):
    site.ingest([("a", "red", 0, 10, {"n1": 2})])
    site.measure(*gpus(site, IDLE, IDLE, IDLE))
    assert site.minutes("job_id") == {"a": (10, 10)}


def test_on_a_shared_node_the_job_is_not_guessed(site):
    site.ingest(PAIR)
    site.measure(*gpus(site, BUSY, BUSY, IDLE, IDLE))
    assert site.minutes("job_id") == {"a": (0, None), "b": (0, None)}
    assert site.minutes("tenant") == {"red": (0, None), "blue": (0, None), None: (30, 10)}


def test_a_node_that_one_tenants_jobs_share_is_that_tenants(site):
    site.ingest([(name, "red", *rest) for name, _, *rest in PAIR])
    site.measure(*gpus(site, BUSY, BUSY, IDLE, IDLE))
    assert site.minutes("job_id") == {"a": (0, None), "b": (0, None)}
    assert site.minutes("tenant") == {"red": (30, 10)}


def test_all_idle_or_none_is_known_of_each_job_but_their_means_are_not(site):
    site.ingest(PAIR)
    site.measure(*gpus(site, *[[0] * 4 + [50] * 6] * 3, IDLE))
    assert site.minutes("job_id") == {"a": (20, 8), "b": (10, 4)}
    assert site.rows("SELECT DISTINCT mean_utilisation FROM utilisation_by_job") == [(None,)]
    assert site.rows("SELECT mean_utilisation FROM utilisation") == [(pytest.approx(0.3),)]


@pytest.mark.parametrize(
    "labels",
    [
        {"hpc_job": "ml/train-2"},
        {"namespace": "ml", "pod": "train-2-worker-0"},
        {"namespace": "gpu-operator", "pod": "dcgm-x", "exported_namespace": "ml", "exported_pod": "train-2"},
    ],
)
def test_a_label_names_the_job_and_leaves_the_rest_to_the_other(site, labels):
    site.ingest([("ml/train", "red", 0, 10, {"n1": 2}), ("ml/train-2", "blue", 0, 10, {"n1": 1})])
    site.measure(*gpus(site, BUSY, BUSY, IDLE), site.series(3, IDLE, **labels))
    assert site.minutes("job_id") == {"ml/train": (20, 0), "ml/train-2": (10, 10)}


def test_a_gpu_that_several_series_repeat_counts_once(site):
    site.ingest([("a", "red", 0, 10, {"n1": 0.5}), ("b", "blue", 0, 10, {"n1": 0.5})], {"n1": 1})
    values = [0] * 5 + [100] * 5
    site.measure(*(site.series(0, values, hpc_job=job, job=scrape) for job in "ab" for scrape in "xy"))
    assert site.minutes("job_id") == {"a": (5, 2.5), "b": (5, 2.5)}
    assert site.rows("SELECT 60 * measured_gpu_h, mean_utilisation FROM utilisation_by_hour") == [(10, 0.5)]


def test_mig_slices_weigh_by_size_and_their_constant_zero_is_no_reading(site):
    site.ingest([("a", "red", 0, 7, {"n1": 1})], {"n1": 1})
    slices = [
        ({"GPU_I_ID": "1", "GPU_I_PROFILE": "3g.40gb"}, 0),
        ({"GPU_I_ID": "2", "GPU_I_PROFILE": "4g.40gb"}, 0.5),
    ]
    site.measure(
        *(site.series(0, IDLE, **labels) for labels, _ in slices),
        *(
            site.series(0, [v] * 10, __name__="DCGM_FI_PROF_GR_ENGINE_ACTIVE", **labels)
            for labels, v in slices
        ),
    )
    assert site.minutes("job_id") == {"a": (7, 3)}


def test_imports_accumulate_without_counting_twice_and_outlive_the_trace(site):
    first = ("a", "red", 0, 10, {"n1": 1})
    site.ingest([first], {"n1": 1})
    site.measure(site.series(0, [0] * 8))
    site.measure(site.series(0, [0] * 8))
    assert site.minutes("job_id") == {"a": (8, 8)}
    site.measure(site.series(0, [0, 0, 90], since=6.5, step=5))
    assert site.minutes("job_id") == {"a": (10, 10)}

    site.folder.with_name("saved.json").unlink()
    site.ingest([first, ("b", "blue", 12, 30, {"n1": 1})], {"n1": 1})
    assert site.minutes("job_id") == {"a": (10, 10), "b": (9.5, 4.5)}

    site.shell("utilisation", "site", site.save(site.series(0, [50, 50])), "--replace")
    assert site.minutes("trace") == {"site": (2, 0)}


def test_damaged_files_are_named_and_their_remedies_work(site):
    site.ingest(PAIR)
    site.measure(*gpus(site, IDLE, IDLE, IDLE, IDLE))
    workspace = site.shell.workspace
    folder = read_manifest(workspace).measurements("site", USE).folder
    (workspace.parquet / folder / "job_use.parquet").unlink()
    assert site.shell.refused("sql", "FROM utilisation").endswith("whywait utilisation site\n")
    site.shell("utilisation", "site")
    assert site.minutes("trace") == {"site": (30, 30)}

    next(workspace.parquet.glob("measurements/*/readings.parquet")).write_text("")
    saved = site.save(*gpus(site, BUSY, BUSY, BUSY))
    assert "--replace" in site.shell.refused("utilisation", "site", saved)
    site.shell("utilisation", "site", saved, "--replace")
    assert site.minutes("trace") == {"site": (30, 0)}


@pytest.mark.parametrize(("labelled", "lost"), [(0, 0), (1, 0), (0.5, 0), (0.5, 0.2)])
def test_a_cluster_whose_truth_is_known(site, monkeypatch, labelled, lost):
    """Idle time is never overstated for anyone, and with every reading its total is exact."""
    monkeypatch.setattr(merging, "READINGS_AT_ONCE", 400)
    chance, jobs, series, truth = random.Random(7), [], [], Counter()
    for node in ("n1", "n2", "n3"):
        holders = {}
        for number in range(40):
            start = chance.randrange(80)
            span, wanted = (
                range(start, start + chance.randint(1, 20)),
                chance.sample(range(4), chance.randint(1, 3)),
            )
            if not any((gpu, minute) in holders for gpu in wanted for minute in span):
                name = f"{node}.{number}"
                jobs.append((name, f"t{number % 3}", span.start, span.stop, {node: len(wanted)}))
                label = name if chance.random() < labelled else ""
                holders |= {(gpu, minute): (name, label) for gpu in wanted for minute in span}
        values = {}
        for gpu, minute in ((gpu, minute) for gpu in range(4) for minute in range(100)):
            name, label = holders.get((gpu, minute), (None, ""))
            value = chance.choice([0, 70]) if name else 0
            truth[name] += value == 0
            if chance.random() >= lost:
                values.setdefault((gpu, label), [None] * 100)[minute] = value
        series += [
            site.series(gpu, own, Hostname=node, hpc_job=label) for (gpu, label), own in values.items()
        ]
    site.ingest(jobs, dict.fromkeys(("n1", "n2", "n3"), 4))
    site.measure(*series)

    by_job, (measured, idle) = site.minutes("job_id"), site.minutes("trace")["site"]
    held = {name: (end - start) * sum(nodes.values()) for name, _, start, end, nodes in jobs}
    for name, (its_measured, its_idle) in by_job.items():
        assert (its_idle or 0) <= truth[name]
        assert its_measured - (its_idle or 0) <= held[name] - truth[name]
    all_idle = sum(truth[name] for name in held)
    if lost:
        assert 0.4 * all_idle < idle < all_idle
    else:
        assert (measured, idle) == (sum(held.values()), all_idle)
    if labelled == 1:
        assert by_job == {name: (held[name], truth[name]) for name in held}
