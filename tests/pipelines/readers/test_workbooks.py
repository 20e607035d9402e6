"""Excel workbooks read as the same tables would from CSV."""

import gzip
from datetime import UTC, datetime, time, timedelta

import pytest

from tests.pipelines.readers.packing import as_tar, as_zip
from tests.pipelines.readers.slurm.exports import job, sacct
from tests.pipelines.readers.workbooks import Raw, workbook

MORNING = datetime(2024, 3, 1, 9, 5, 7)
JOBS = [
    ["Job ID", "Submit Time", "Duration", "GPUs", "Tenant", "Start Time"],
    [12, MORNING, 3600, 8, 7, MORNING],
    [13, MORNING, 60, 0.5, "speech, text", None],
]
NODES = [["node", "gpus"], [1, 8], [2, 4]]
QUOTAS = [["tenant", "gpus"], [7, 8]]
ALLOCATIONS = [["job_id", "node", "gpus"], [12, 1, 8]]
TABLES = {"jobs": JOBS, "nodes": NODES, "quotas": QUOTAS, "allocations": ALLOCATIONS}
BOOKS = {f"{role}.xlsx": workbook({"Sheet1": rows}) for role, rows in TABLES.items()}
NOTES = [["Exported by hand"], ["GPUs", 12]]
SOURCES = {
    "a workbook for each table": BOOKS,
    "one workbook": {"march.xlsx": workbook({"Notes": NOTES, "Empty": [], **TABLES})},
    "sheets of notes": {
        f"{role} (2).XLSX": workbook({"About": NOTES, "Data": rows}) for role, rows in TABLES.items()
    },
    "title rows": {
        f"{role}.xlsx": workbook({"Sheet1": [[], ["GPUs, in March"], [], *([None, *row] for row in rows)]})
        for role, rows in TABLES.items()
    },
    "beside CSV": {"jobs.xlsx": workbook({"Jobs": JOBS, "Nodes": NODES, "Quota": QUOTAS})}
    | {"allocations.csv": "job_id,node,gpus\n12.0,1.0,8\n"},
    "zip": {"site.zip": as_zip(BOOKS)},
    "tar": {"site.tgz": as_tar(BOOKS)},
    "compressed": {f"{name}.gz": gzip.compress(content) for name, content in BOOKS.items()},
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_table_and_its_numbers_as_ids(files, warned, source):
    for name, content in SOURCES[source].items():
        files.write(name, content)
    trace = files.read()
    submitted = MORNING.replace(tzinfo=UTC).timestamp()
    assert trace.jobs.select("job_id", "submit_s", "duration_s", "gpus", "tenant").rows() == [
        ("12", submitted, 3600, 8, "7"),
        ("13", submitted, 60, 0.5, "speech, text"),
    ]
    assert trace.nodes.select("node", "gpus").rows() == [("1", 8), ("2", 4)]
    assert trace.quotas.select("tenant", "gpus").rows() == [("7", 8)]
    assert trace.placements.select("job_id", "node").rows() == [("12", "1")]
    assert not warned.messages


def test_a_sheet_that_is_not_read_is_named(files):
    trace = files.read(files.write("march.xlsx", workbook({"Notes": NOTES, "Export": JOBS})))
    assert trace.name == "march" and "not read: march.xlsx[Notes]." in files.notes(trace)


def test_a_sheet_for_each_month_is_one_history(files):
    book = workbook({"March": JOBS[:2], "April": [JOBS[0], JOBS[2]]})
    assert files.read(files.write("jobs.xlsx", book)).jobs["job_id"].sort().to_list() == ["12", "13"]


@pytest.mark.parametrize("from_1904", [False, True])
def test_typed_durations_and_dates(files, from_1904):
    durations = {
        time(0, 0, 0): 0,
        time(1, 0, 5): 3605,
        timedelta(hours=30, seconds=5): 108_005,
        timedelta(days=59): 59 * 86_400,
        timedelta(days=60): 60 * 86_400,  # Excel's calendar has a 29 February 1900
        "02:00:00": 7200,
        90: 90,
    }
    rows = [["submit_time", "duration", "gpus", "exclusive"], *([MORNING, d, 1, True] for d in durations)]
    trace = files.read(files.write("jobs.xlsx", workbook({"a": rows}, from_1904)), timezone="Europe/Berlin")
    assert trace.jobs["duration_s"].to_list() == list(durations.values()) and trace.jobs["exclusive"].all()
    assert set(trace.jobs["submit_s"]) == {MORNING.replace(tzinfo=UTC).timestamp() - 3600}


def test_a_typed_number_is_itself_under_a_decimal_comma(files):
    rows = [["submit_time", "duration", "gpus", "memory_gb"], [0.25, 10.125, 0.125, "1,500"]]
    trace = files.read(files.write("jobs.xlsx", workbook({"a": rows})), decimal="comma")
    assert trace.jobs.select("submit_s", "duration_s", "gpus", "memory_gb").rows() == [(0, 10, 0.125, 1.5)]


def test_nodes_quotas_and_map_as_flags(files, tmp_path):
    cluster = tmp_path / "cluster.xlsx"
    cluster.write_bytes(
        workbook({"Notes": NOTES, "Hosts": [["host", "cards"], ["big", 16]], "Quotas": QUOTAS})
    )
    export = files.write("export.xlsx", workbook({"a": NOTES, "b": [["when", "secs", "n"], [5, 10, 2]]}))
    columns = {
        "submit_time": "when",
        "duration": "secs",
        "gpus": "n",
        "nodes.node": "host",
        "nodes.gpus": "cards",
    }
    trace = files.read(export, nodes=cluster, quotas=cluster, columns=columns)
    assert trace.jobs.select("submit_s", "duration_s", "gpus").rows() == [(5, 10, 2)]
    assert (trace.nodes["node"].item(), trace.quotas["tenant"].item()) == ("big", "7")


def test_sacct_that_a_spreadsheet_saved(files):
    lines = sacct(job("1"), job("2_4", gpus=2)).splitlines()
    rows = [[int(field) if field.isdigit() else field for field in line.split("|")] for line in lines]
    trace = files.read(files.write("export.xlsx", workbook({"sacct": rows})))
    assert trace.jobs.select("job_id", "gpus", "duration_s").rows() == [("1", 1, 100), ("2_4", 2, 100)]


def with_last(**cells):
    row = {"job_id": "b", "submit_time": MORNING, "duration": 5, "gpus": 1}
    return workbook({"March": [[], list(row), ["a", MORNING, 5, 1], list((row | cells).values())]})


FAR_AWAY = '<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
REFUSED = {
    "bad value": (with_last(gpus="many"), "jobs.xlsx[March], row 4, column gpus: 'many' is not a number"),
    "error": (with_last(duration=Raw(' t="e"><v>#REF!</v></c>')), "row 4, column duration: '#ERROR!'"),
    "no result": (with_last(duration=Raw("><f>1+1</f><v/></c>")), "cell C4: holds a formula without"),
    "time of day": (with_last(submit_time=time(9, 5)), "row 4, column submit_time: '9:05:00' is not a time"),
    "negative": (with_last(duration=timedelta(minutes=-5)), "row 4, column duration"),
    "totals": (with_last(job_id="Total"), "4: is a row of totals"),
    "empty": (workbook({"a": []}), "jobs.xlsx is empty"),
    "cut off": (BOOKS["jobs.xlsx"][:-100], "jobs.xlsx is cut off"),
    "no workbook": (as_zip({"a": "b"}), "jobs.xlsx cannot be read as a workbook"),
    "password": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "without a password"),
    "stray cell": (workbook({"a": FAR_AWAY}), "Delete the cells that lie far outside"),
    "swollen": (workbook({"a": " " * 10**8}), "unpacks to more than"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(files, case):
    content, words = REFUSED[case]
    assert words in files.refusal(files.write("jobs.xlsx", content))


def test_a_formula_counts_as_its_result(files):
    book = with_last(duration=Raw("><f>1+1</f><v>2</v></c>"))
    assert files.read(files.write("jobs.xlsx", book)).jobs["duration_s"].to_list() == [5, 2]


def test_nodes_that_lack_a_column_are_not_passed_over(files):
    files.write("jobs.xlsx", BOOKS["jobs.xlsx"])
    files.write("nodes.xlsx", workbook({"Sheet1": [["host", "gpus"], ["a", 8]]}))
    assert "nodes.xlsx[Sheet1] has no column node" in files.refusal()
