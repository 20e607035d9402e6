"""Faults that are planted in a Slurm site, and the one answer that its owner gets."""

import html
import re
import shutil

import pytest

import whywait as library
from tests.pipelines.studies.sites import PLAIN, T0, busy_site
from whywait._services import what_if
from whywait._studies.aftermath import Period, changes_between
from whywait._systems.site import site_policy
from whywait_analytics.aftermath import Aftermath, Ratio

BUILTIN = PLAIN.replace("sched/backfill", "sched/builtin")
TWO_PARTITIONS = PLAIN + "NodeName=m[0-1] CPUs=64 Gres=gpu:a100:8\nPartitionName=idle Nodes=m[0-1]\n"
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))]
TIGHT = "MaxTRESPU\nnormal|gres/gpu=7"


def advised(folder, **options):
    results = library.replay(library.load_trace(folder), "site-slurm", ranges=False)
    return results, results.advise(**options).to_dicts()


def plain(text):
    return " ".join(html.unescape(re.sub("<[^>]+>", "", text)).replace("`", "").split())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("fault", "title"),
    [
        ({"qos": TIGHT}, "raise the limit of each user of the QOS normal from 7 to"),
        ({"conf": TWO_PARTITIONS, "load": 0.98}, "let the partition gpu also use"),
    ],
)
def test_a_planted_fault_is_named(tmp_path, seed, fault, title):
    _, found = advised(busy_site(tmp_path, jobs=600, seed=seed, **fault))
    best = found[0]
    assert (
        title.lower() in best["title"].lower()
        and best["confirmed"]
        and best["site_lines"]
        and best["undo_lines"]
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_purchase_is_whole_nodes_with_each_ones_gain_and_the_cost(tmp_path, seed):
    folder = busy_site(tmp_path, jobs=600, load=1.3, seed=seed)
    results, (best, *_) = advised(folder, price=2, node_prices={"a100": 90_000})
    assert best["title"] == "Add 1 node like n0 (8 a100 GPUs and 64 CPUs) to gpu."
    assert (best["added_gpus"], best["cost"], best["added_cost_per_year"]) == (8, 90_000, 8 * 8760 * 2)
    ordered, further = results.table("order_steps").sort("nodes").to_dicts()
    assert ordered["is_ordered"] and ordered["gain_s"] == best["alone_gain_s"] < further["gain_s"]
    assert best["alone_gain_s"] < best["gain_s"] / 2


def test_users_are_told_what_fewer_cpus_would_give(tmp_path):
    results, _ = advised(busy_site(tmp_path, jobs=600, load=0.45, cpus=16))
    (note,) = (text for text in results.table("advice_notes")["text"] if "8 CPUs beside each GPU" in text)
    assert int(re.search(r"down by (\d+)%", note)[1]) > 80


@pytest.mark.slow
def test_the_new_axes_move_the_wait_as_they_should(tmp_path):
    def sweep(vary, **site):
        trace = library.load_trace(busy_site(tmp_path / str(len(list(tmp_path.iterdir()))), jobs=300, **site))
        return library.replay(trace, "site-slurm", ranges=False).sweep(vary).tail(-1)

    limits = sweep({"limit.gpus.qos_user.normal": [3, 7, 16]}, qos=TIGHT)
    assert limits["verdict"].to_list() == ["worse", "unclear", "better"] and limits["change_s"][1] == 0
    assert sweep({"limit.jobs.user.ann": [2]})["verdict"].item() == "worse"
    vague = {"sizes": (1, 1, 1, 1, 2, 16), "minutes": 600, "load": 0.7}
    assert sweep({"default_time.gpu": [3600, 900]}, **vague)["stranded_jobs"].to_list()[0] == 0
    assert sweep({"max_time.gpu": [900]}, **vague)["verdict"].item() == "strands_jobs"
    assert sweep({"time_limits": [1.1]}, **vague)["change_s"].item() < 0


def test_a_run_starts_from_the_site_and_says_one_thing_everywhere(whywait, tmp_path):
    printed = plain(whywait("run", busy_site(tmp_path / "lab", qos=TIGHT, jobs=600)).stdout)
    runs = [name for (name,) in whywait.rows("SELECT policy FROM runs ORDER BY 1")]
    assert runs[:2] == ["recorded", "site-slurm"] and "site-slurm+limit" in runs
    assert all(name.startswith("site-slurm+") for name in runs[2:])
    ((advice,),) = whywait.rows("SELECT text FROM advice")
    assert "limit of each user" in advice
    pages = (whywait.workspace.report("lab"), whywait.workspace.report("lab").with_name("index.html"))
    for text in (
        printed,
        *(plain(page.read_text().split("<main")[1].split("<section")[0]) for page in pages),
    ):
        assert plain(advice) in text and "fifo" not in text and "Changing from" not in text

    offer = next(each for each in what_if.offers(whywait.workspace, "lab") if "to 21 GPUs" in each.title)
    found = what_if.what_if(whywait.workspace, "lab", [offer.key], {"n0": 1})
    assert found["verdict"] == "better" and "MaxTRESPerUser=gres/gpu=21" in found["site_lines"]

    # The site changes, so what was derived from it goes.
    busy_site(tmp_path / "lab", BUILTIN, qos=TIGHT, jobs=600)
    whywait("refresh")
    strict = (
        "SELECT DISTINCT contains(settings, 'mode = \"strict\"') FROM runs WHERE policy NOT LIKE '%+backfill'"
    )
    assert whywait.rows(f"{strict} AND basis = 'replayed'") == [("true",)]
    busy_site(tmp_path / "lab", qos=TIGHT, jobs=600)
    whywait("ingest", "lab")
    assert whywait.rows("SELECT policy, is_site FROM runs WHERE basis = 'replayed'") == [
        ("site-slurm", "true")
    ]


def test_a_replay_that_is_far_from_history_promises_nothing(tmp_path):
    busy_site(tmp_path, qos=TIGHT, jobs=600)
    (tmp_path / "qos.txt").write_text("Name|MaxTRESPU\nnormal|gres/gpu=5\n")
    results = library.replay(library.load_trace(tmp_path), ["recorded", "site-slurm", "greedy"])
    for _ in range(2):
        first, _, remedy = map(plain, repr(results).split("\n\n")[:3])
        assert first.startswith("The replay under site-slurm is not close to history")
        assert remedy.startswith("What would help: No gain is promised") and "%" not in remedy
        results.advise()
    assert results.table("advice")["verdict"].item() == "not_close"


def test_limits_that_only_stand_in_for_full_nodes_are_no_lever(tmp_path):
    trace = library.load_trace(busy_site(tmp_path, accounts="it's||gres/gpu=16|", load=0.95, jobs=600))
    results = library.replay(trace, ["recorded", "site-slurm"])
    for _ in range(2):
        assert "The largest cause, limits, is not the lever" in plain(repr(results))
        results.advise()


@pytest.mark.parametrize(
    ("qos", "verdict"),
    [
        ("MaxTRESPU\nnormal|gres/gpu=16", "It helped"),
        (TIGHT, None),
    ],
)
@pytest.mark.slow
def test_a_change_is_told_from_a_lighter_load(whywait, tmp_path, qos, verdict):
    """The later period waits less either way. Without the change, only its priority weights differ."""
    later = {"conf": PLAIN + "PriorityWeightAge=1\n", "load": 0.5, "seed": 1, "t0": T0 + 10**6}
    for name, site in (("before", {"qos": TIGHT}), ("after", {"qos": qos, **later})):
        whywait("run", busy_site(tmp_path / name, jobs=300, **site), "-p", "site-slurm")
    text = plain(whywait("compare", "before", "after").stdout)
    load = float(re.search(r"load would have multiplied it by ([\d.]+) ", text)[1])
    assert load < 0.8 and (verdict or "It made no clear difference, as predicted.") in text


def test_a_user_who_has_left_is_no_change(tmp_path):
    before = library.load_trace(busy_site(tmp_path, qos=TIGHT))
    rows = (tmp_path / "sacct.txt").read_text().splitlines(keepends=True)
    (tmp_path / "sacct.txt").write_text("".join(row for row in rows if "|bob|" not in row))
    (tmp_path / "slurm.conf").write_text(BUILTIN)
    periods = [
        Period(each, site_policy(each.site), 0, 2 * T0) for each in (before, library.load_trace(tmp_path))
    ]
    assert list(changes_between(*periods)) == ["SchedulerType"]


@pytest.mark.parametrize(
    ("predicted", "verdict"),
    [
        (Ratio(0.5, 0.4, 0.6), "It helped, as predicted."),
        (Ratio(0.4, 0.3, 0.49), "It helped, by less than was predicted."),
        (Ratio(0.6, 0.3, 1.4), "It helped, where no clear difference was predicted."),
    ],
)
def test_a_result_is_as_predicted_only_inside_the_range(predicted, verdict):
    found = Aftermath(["x"], [], predicted, predicted, Ratio(1, 0.9, 1.1), [True, True], 8, 0)
    assert list(found.sentences([100, 50]))[-1] == verdict


def test_a_limit_or_a_price_that_would_do_nothing_is_refused(tmp_path):
    results = library.replay(library.load_trace(busy_site(tmp_path)), "site-slurm", ranges=False)
    for axis in ("gpus.tenant.root", "gpus:A100.user.ann", "billing.user.ann", "cpus:a100.user.ann"):
        with pytest.raises(library.WhywaitError):
            results.sweep({f"limit.{axis}": [2]})
    with pytest.raises(library.WhywaitError, match="The trace has a100 and gpu"):
        results.advise(node_prices={"A100": 1})


@pytest.mark.slow
def test_a_busy_site_without_backfill_is_told_to_turn_it_on_before_it_buys(real_traces, tmp_path):
    shutil.unpack_archive(real_traces / "slurm-site/site-24-seed-3-no-backfill.tar.xz", tmp_path)
    _, found = advised(tmp_path / "site-24-seed-3-no-backfill/export")
    assert "backfill" in next(row["changes"] for row in found if row["confirmed"]).split("+")


def test_a_what_if_counts_the_jobs_that_its_figures_are_of(whywait, tmp_path):
    whywait("ingest", busy_site(tmp_path / "lab", sizes=(0, 1)))
    ((gpu_jobs,),) = whywait.rows("SELECT count(*) FROM jobs WHERE gpus > 0")
    found = what_if.what_if(whywait.workspace, "lab", nodes={"n0": 1})
    assert (found["jobs"], found["noun"]) == (int(gpu_jobs), "GPU job") and found["jobs"] < 120
