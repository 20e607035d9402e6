"""Summaries, what changed since the last one, exports and comparisons."""

import csv
import json
import shutil
from xml.etree import ElementTree

import polars as pl
import pytest

from tests.analytics.pages import HOSTILE, queries_in, text_of
from tests.pipelines.launchers import services_only
from whywait._errors import WhywaitError
from whywait._services.report.traces import report_files

HEADER = "job_id,tenant,submit_time,duration,gpus\n"
# On one node of 8 GPUs. In the first week nobody waits; in the second, the last two jobs wait 1 h and 2 h.
FIRST_WEEK = "".join(f"a{day},red,2024-03-0{day}T00:00:00,3600,8\n" for day in range(1, 8))
SECOND_WEEK = "".join(f"b{n},blue,2024-03-09T00:00:00,3600,8\n" for n in range(3))
OBJECTIVES = '[[wait]]\nname = "quick"\npercentile = 90\nat_most = "10 min"\n'


@pytest.fixture(scope="module")
@services_only()
def grown(tmp_path_factory, shell_at, write_cluster):
    """A workspace whose trace `lab` has grown by a week, and the JSON summary from before."""
    root = tmp_path_factory.mktemp("grown")
    shell = shell_at(root)
    (root / "objectives.toml").write_text(OBJECTIVES)
    shell("run", write_cluster(root / "lab", HEADER + FIRST_WEEK), "-p", "fifo")
    earlier = json.loads(report_files(shell.workspace, "lab", None)[".json"])
    shell("run", write_cluster(root / "lab", HEADER + FIRST_WEEK + SECOND_WEEK), "-p", "fifo")
    quoted = '"' + HOSTILE.replace('"', '""') + '"'
    jobs = HEADER + SECOND_WEEK.replace("blue", quoted) + "c,@red\x01,2024-03-10T00:00:00,60,1\n"
    shell("run", write_cluster(root / "odd", jobs), "--name", HOSTILE.replace("|", ""), "-p", "greedy")
    return shell, earlier


def test_the_json_has_the_same_keys_whether_or_not_anyone_waited_and_each_figure_its_basis(grown):
    shell, earlier = grown
    now = json.loads(report_files(shell.workspace, "lab", None)[".json"])
    assert list(now) == list(earlier) and list(now["waits"]) == list(earlier["waits"])
    assert (now["format"], now["changes"], earlier["waits"]["main_cause"]) == (1, None, None)
    assert {key: now["waits"][key] for key in ("policy", "basis", "jobs", "mean_wait_s", "main_cause")} == {
        "policy": "fifo",
        "basis": "replayed",
        "jobs": 10,
        "mean_wait_s": 1080,
        "main_cause": "capacity",
    }
    assert now["gpu_hours"]["basis"] == "replayed" and now["gpu_hours"]["allocated_gpu_h"] == 80
    assert [(row["objective"], row["met"]) for row in now["objectives"]] == [("quick", False)]


def test_all_three_forms_say_what_changed_and_tell_the_new_jobs_apart(grown):
    shell, earlier = grown
    files = report_files(shell.workspace, "lab", earlier | {"date": "2024-03-08"})
    changes = json.loads(files[".json"])["changes"]
    assert (changes["jobs_added"], changes["new_jobs"]["jobs"], changes["new_jobs"]["mean_wait_s"]) == (
        3,
        3,
        3600,
    )
    assert (changes["newly_missed"], changes["newly_met"]) == ([{"objective": "quick", "tenant": None}], [])
    for text in (text_of(files[".html"]), files[".md"], changes["text"]):
        assert "from none to capacity" in text and "Newly missed: quick." in text
    for text in (files[".md"], changes["text"]):
        assert "The 3 GPU jobs that arrived since waited 1 h on average, against 0 s in the last" in text
    assert "## Since 2024-03-08" in files[".md"] and "| Mean wait | 0 s | 18 min | 1 h |" in files[".md"]


def test_a_dated_report_is_about_its_own_period_and_lists_the_ones_before(grown):
    shell, earlier = grown
    files = report_files(shell.workspace, "lab", earlier, [earlier["first_submit_s"]])
    text = text_of(files[".html"])
    assert "this period\N{RIGHT SINGLE QUOTATION MARK}s GPU jobs waited 1 h on average" in text
    assert "The mean wait was 1 h longer than the 0 s of the 6 GPU jobs submitted" in text
    assert text.count(" 0 s no change 0 s none 6 ") == 1 and "Where the GPUs went whole history" in text
    assert "GPU jobs waited 1 h on average" in files[".md"]
    assert json.loads(files[".json"])["waits"]["jobs"] == 10


def test_a_report_held_against_itself_finds_no_change(grown):
    shell, _ = grown
    now = json.loads(report_files(shell.workspace, "lab", None)[".json"])
    changes = json.loads(report_files(shell.workspace, "lab", now)[".json"])["changes"]
    assert changes["text"] == "No new GPU job has started or queued. No job was added."
    assert changes["new_jobs"] is None and not changes["newly_missed"]


@pytest.mark.parametrize("damage", [{"format": 2}, {"waits": "?"}])
def test_an_earlier_summary_that_cannot_be_read_is_refused(grown, damage):
    shell, earlier = grown
    with pytest.raises(WhywaitError, match=f"damaged or from a newer whywait .{next(iter(damage))}"):
        report_files(shell.workspace, "lab", earlier | damage)


def test_exports_hold_every_figure_and_hostile_names_stay_text(grown, tmp_path):
    shell, _ = grown
    shell("report", HOSTILE.replace("|", ""), "--export", tmp_path / "out")
    (folder,) = (tmp_path / "out").iterdir()
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]
    charts = (folder / "report.html").read_text().count('<div class="chart">')
    assert len(list(folder.glob("charts/*.svg"))) == len(list(folder.glob("charts/*.png"))) == charts > 4
    assert [file.read_bytes()[:4] for file in folder.glob("charts/*.pdf")] == [b"%PDF"] * charts
    assert r"\textless{}img" in (folder / "paper/policies.tex").read_text()
    assert (folder / "charts/tenants.png").read_bytes().startswith(b"\x89PNG")
    assert HOSTILE[:20] in "".join(ElementTree.parse(folder / "charts/tenants.svg").getroot().itertext())

    assert pl.read_parquet(folder / "tables/tenants.parquet")["tenant"].to_list() == [HOSTILE, "@red\x01"]
    with (folder / "tables/tenants.csv").open(newline="") as file:
        assert [(row["tenant"], row["wait_job_h"]) for row in csv.DictReader(file)] == [
            (f"'{HOSTILE}", "3.0"),
            ("'@red\x01", "0.0"),
        ]
    markdown = (folder / "summary.md").read_text()
    assert (
        "\\<img" in markdown
        and " <img" not in markdown
        and "><img" not in markdown
        and "[a](b)" not in markdown
    )
    assert json.loads((folder / "summary.json").read_text())["trace"] == HOSTILE.replace("|", "")


def test_two_periods_of_a_trace_are_compared_per_job_and_per_day(grown, tmp_path):
    shell, _ = grown
    said = shell(
        "compare", "lab", "--period", "..2024-03-08", "--period", "2024-03-08..", "--export", tmp_path
    ).stdout
    assert "0 s until 2024-03-08, against 1 h from 2024-03-08" in " ".join(said.split())
    (folder,) = tmp_path.iterdir()
    first, second = json.loads((folder / "summary.json").read_text())["sides"]
    assert (first["jobs"], second["jobs"], second["main_cause"]) == (7, 3, "capacity")
    assert first["gpu_hours"]["allocated_gpu_h"] == pytest.approx(56)
    assert "| Jobs a day | 1 | 3 |" in (folder / "summary.md").read_text()
    page = (folder / "report.html").read_text()
    assert "Basis replayed under fifo replayed under fifo" in text_of(page) and "share one basis" not in page
    assert all(shell.rows(sql) for sql in queries_in(page))
    assert f'href="comparisons/{folder.name}.html"' in shell.workspace.index.read_text()


def test_traces_on_different_bases_are_compared_with_a_warning(grown):
    shell, _ = grown
    path = shell("compare", "lab", HOSTILE.replace("|", "")).stdout.split("Report: ")[1].strip()
    (page,) = [page for page in (shell.workspace.index.parent / "comparisons").iterdir() if str(page) == path]
    text = text_of(page.read_text())
    assert "Mean wait 18 min 45 min" in text and "do not share one basis" in text
    assert "<img src=x" not in page.read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lab", "lab"], "needs two sides"),
        (["lab", "nowhere"], "no trace named 'nowhere'"),
        (["lab", "--period", "2024-03-08", "--period", ".."], "FROM..UNTIL"),
        (["lab", "--period", "March..", "--period", ".."], "--period March"),
        (["lab", "--period", "2025-01-01..", "--period", ".."], "arrived from 2024-03-01"),
        (["lab", "--period", "2024-03-08..2024-03-02", "--period", ".."], "choose a period"),
        (["lab", "--period", "..2024-03-08", "--period", "..", "-p", "sjf"], "whywait run lab -p sjf"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_refused(grown, arguments, message):
    assert message in grown[0].refused("compare", *arguments)


def test_the_index_survives_a_page_that_was_overwritten(grown, tmp_path, shell_at):
    shell = shell_at(shutil.copytree(grown[0].workspace.root, tmp_path / "copy"))
    shell.workspace.report(HOSTILE.replace("|", "")).write_bytes(b"\xff not a report")
    shell("report", "lab")
    index = shell.workspace.index.read_text()
    assert index.count("<h2><a") == 2 and index.count("GPU jobs waited") == 1
