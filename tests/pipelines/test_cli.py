import dataclasses
import io
import random
import subprocess
import sys
import tarfile
import tomllib

import pytest

from whywait._cli import main
from whywait._files.options import ReadOptions
from whywait._policies.presets import presets

HISTORY = "job_id,submit_time,start_time,duration,gpus\na,0,0,100,6\nb,10,130,50,4\n"
HEADER = "job_id,submit_time,duration,gpus\n"


@pytest.fixture(scope="module")
def ran(tmp_path_factory, shell_at, write_cluster):
    """A workspace after one `whywait run`, and that command's result. Tests must leave its runs alone."""
    folder = tmp_path_factory.mktemp("ran")
    shell = shell_at(folder / "workspace")
    return shell, shell("run", write_cluster(folder / "lab"), "-p", "fifo", "-p", "greedy")


def test_run_stores_the_named_policies_and_points_to_the_report(ran):
    whywait, result = ran
    waits = whywait.rows("SELECT policy, sum(wait_s) FROM outcomes GROUP BY 1 ORDER BY 1")
    assert waits == [("fifo", "170"), ("greedy", "90")]
    assert result.stdout.endswith(f"Report: {whywait.workspace.report('lab')}\n")
    assert "greedy" in whywait.workspace.report("lab").read_text()
    assert 'href="lab.html"' in whywait.workspace.index.read_text()
    assert "dagster" not in result.output.lower()


def test_an_ingested_trace_is_run_by_name_and_its_runs_reused(ran):
    whywait, _ = ran
    assert "fifo is up to date" in whywait("run", "lab", "-p", "fifo").stderr


def test_report_rewrites_the_same_page(ran):
    whywait, _ = ran
    page = whywait.workspace.report("lab")
    before = page.read_bytes()
    page.unlink()
    assert whywait("report").stdout == f"{page}\n"
    assert page.read_bytes() == before
    assert "It has: lab" in whywait.refused("report", "lba")


def test_explain(ran):
    whywait, _ = ran
    assert (
        whywait("explain", "lab", "c", "-p", "fifo").stdout
        != whywait("explain", "lab", "c", "-p", "greedy").stdout
    )
    assert "zz" in whywait.refused("explain", "lab", "zz")
    assert "sjf" in whywait.refused("explain", "lab", "c", "-p", "sjf")


def test_traces_lists_stored_and_public_ones(ran):
    listed = ran[0]("traces").stdout
    assert all(word in listed for word in ("lab", "fifo, greedy", "lab.html", "demo", "philly"))


@pytest.mark.usefixtures("without_dagster")
def test_history_adds_recorded_and_set_derives_a_name(whywait, write_cluster, tmp_path):
    whywait("run", write_cluster(tmp_path / "past", HISTORY), "-p", "fifo", "--set", "blocking.round_s=60")
    waits = dict(whywait.rows("SELECT policy, sum(wait_s) FROM outcomes GROUP BY 1"))
    assert waits.pop("recorded") == "120"
    ((derived, wait),) = waits.items()
    assert (derived != "fifo", wait) == (True, "110")
    assert f"{derived} is up to date" in whywait("run", "past", "-p", derived).stderr


def test_a_name_full_of_separators_reaches_its_report(shell_at, tmp_path, lab):
    whywait, name = shell_at(tmp_path / "100% [it's] mine #1"), "a|b, [c]... <i>/%41"
    whywait("run", lab, "--name", name, "-p", "fifo")
    assert whywait.rows("SELECT DISTINCT trace FROM outcomes") == [(name,)]
    assert "<i>" not in whywait.workspace.index.read_text()
    assert [path.name for path in tmp_path.iterdir() if "100" in path.name] == [whywait.workspace.root.name]


def test_a_path_that_dagster_cannot_use_gets_a_message(shell_at, tmp_path, lab):
    assert "-w" in shell_at(tmp_path / "why?").refused("run", lab)


def test_one_source_never_silently_replaces_another(whywait, lab, write_cluster, tmp_path):
    other = write_cluster(tmp_path / "other" / "lab", HISTORY)
    assert "--name" in whywait.refused("run", lab, other)
    whywait("ingest", lab)
    assert str(lab) in whywait.refused("ingest", other)
    assert "--name" in whywait.refused("ingest", other, "--name", "LAB")
    whywait("ingest", write_cluster(tmp_path / "copy" / "lab"))
    assert "replaced" in whywait("ingest", other, "--replace").stderr
    assert whywait.rows("SELECT count(*) FROM jobs") == [("2",)]


def test_ingesting_by_name_reads_the_source_again_with_its_options(whywait, tmp_path):
    export = tmp_path / "export.csv"
    export.write_text("job_id,submit_time,duration,cards\na,0,5,1\n")
    whywait("ingest", export, "--map", "gpus=cards")
    export.write_text("job_id,submit_time,duration,cards\na,0,5,4\n")
    whywait("ingest", "export")
    assert whywait.rows("SELECT gpus::INT FROM jobs") == [("4",)]


def cut_off_archive():
    rows = "".join(f"{job},{job},{random.Random(job).randrange(10**6)},1\n" for job in range(5000))
    content, packed = (HEADER + rows).encode(), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("jobs.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()[:10_000]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("bad.csv", b"job_id,submit_time,duration\na,0,5\n", ["gpus", "--map"]),
        ("bad.csv", f"{HEADER}a,0,5,1\nb,0,-5,1\n".encode(), ["duration", "line 3"]),
        ("bad.csv", f"{HEADER}twin,0,5,1\ntwin,0,5,1\n".encode(), ["twin", "line"]),
        ("bad.csv", b"", ["empty"]),
        ("bad.csv", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", ["git lfs pull"]),
        ("bad.tar.gz", cut_off_archive(), ["again"]),
    ],
    ids=["missing column", "negative duration", "repeated id", "empty", "LFS pointer", "cut-off archive"],
)
def test_bad_input_gets_one_message_and_changes_nothing(ran, lab, tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    good = lab.rename(tmp_path / "good")
    message = ran[0].refused("run", good, tmp_path / name)
    assert all(word in message for word in [name, *words]), message


def test_bad_arguments_do_not_even_create_the_workspace(whywait, lab, tmp_path):
    (tmp_path / "mine.toml").write_text("[blocking]\nruond_s = 60\n")
    message = whywait.refused("run", lab, "-p", tmp_path / "mine.toml")
    assert all(word in message for word in ("mine.toml", "ruond_s", "round_s"))
    assert "whywait policies" in whywait.refused("run", lab, "-p", "fofi")
    assert "no recorded starts" in whywait.refused("run", lab, "-p", "recorded")
    assert "philly" in whywait.refused("run", "no-such-trace")
    assert "COLUMN=THEIRS" in whywait.refused("ingest", lab, "--map", "gpus")
    assert "only a name" in whywait.refused("run", "--timezone", "UTC")
    assert not whywait.workspace.root.exists()


def test_csv_is_a_header_and_rows_that_a_spreadsheet_will_not_run(ran):
    query = """SELECT '=1+1' AS "@a", -5 AS n, '-x' AS t, NULL AS t, 'a,"b"' AS q, 1.5::DOUBLE AS r"""
    assert (
        ran[0]("sql", "--csv", query).stdout == ''' '@a,n,t,t,q,r\n'=1+1,-5,'-x,,"a,""b""",1.5\n'''.lstrip()
    )
    assert ran[0]("sql", "--csv", "SELECT job_id FROM jobs WHERE false").stdout == "job_id\n"
    assert ran[0].rows("SELECT i FROM range(25000) t(i) ORDER BY i DESC") == [
        (str(i),) for i in range(24999, -1, -1)
    ]


def test_sql_reads_in_every_form_and_never_writes(ran, tmp_path):
    whywait, copy = ran[0], f"COPY jobs TO '{tmp_path}/jobs.csv'"
    assert "outcomes" in whywait("sql", "SHOW TABLES").stdout
    assert whywait.rows("PIVOT (SELECT policy, wait_s FROM outcomes) ON policy USING sum(wait_s)") == [
        ("170", "90")
    ]
    assert whywait("sql", "EXPLAIN SELECT * FROM jobs").stdout
    for query in ("DROP VIEW jobs", copy, f"{copy}; SELECT 1", f"EXPLAIN ANALYZE {copy}", ""):
        assert "only reads" in whywait.refused("sql", query)
    assert "nope" in whywait.refused("sql", "--csv", "SELECT nope FROM jobs")
    assert not list(tmp_path.iterdir())


def test_the_workspace_comes_from_the_flag_then_the_variable(ran, executable, tmp_path):
    def count(*arguments, variable):
        command = [executable, "sql", "--csv", "SELECT count(*) AS n FROM jobs", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env={"WHYWAIT_WORKSPACE": variable}, capture_output=True
        ).stdout

    root = str(ran[0].workspace.root)
    assert count(variable=root) == count("-w", root, variable=str(tmp_path)) == b"n\n3\n"


def test_policies_lists_limits_and_prints_a_file_to_start_from(whywait):
    whywait.workspace.policies.mkdir(parents=True)
    printed = whywait("policies", "greedy").stdout
    (whywait.workspace.policies / "mine.toml").write_text(printed)
    assert tomllib.loads(whywait("policies", "mine").stdout) == tomllib.loads(printed)
    listed = whywait("policies").stdout
    assert "\nmine\n" in listed
    assert all(point in listed for preset in presets() for point in (*preset.models, *preset.leaves_out))


@pytest.mark.parametrize("command", ["run", "ingest"])
def test_every_reading_option_has_a_flag(command):
    flags = {parameter.name for parameter in main.commands[command].params}
    assert {field.name for field in dataclasses.fields(ReadOptions)} - flags == {"pseudonym_key"}


def test_a_query_imports_nothing_heavy(ran):
    script = (
        "import sys; from whywait._cli import main; main(sys.argv[1:], standalone_mode=False);"
        "print([name for name in ('polars', 'numba', 'dagster', 'altair') if name in sys.modules])"
    )
    command = [sys.executable, "-c", script, "-w", ran[0].workspace.root, "sql", "--csv", "SELECT 1 AS one"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "one\n1\n[]\n"
