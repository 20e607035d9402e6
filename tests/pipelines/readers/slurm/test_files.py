import csv
import io

import pytest
from polars.testing import assert_frame_equal

from tests.pipelines.readers.slurm.exports import SINFO, assumed, job, pending, read, refusal, rows, sacct
from whywait._systems.slurm.trace import table

WIDE = "billing=8,cpu=8,gres/gpu=4,mem=62.50G,node=2"
JOBS = [
    job("1", State="CANCELLED by 7"),
    job("2_1", ReqTRES=WIDE, AllocTRES=WIDE, NodeList="g[1,2]"),
    pending("2_[2,4]"),
]
CLEAN = sacct(*JOBS)
HEADER, BODY = CLEAN.split("\n", 1)


def from_spreadsheet(separator, quoting=csv.QUOTE_MINIMAL):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, quoting=quoting).writerows(
        line.split("|") for line in CLEAN.splitlines()
    )
    return out.getvalue()


SAVED = {
    "trailing separator": sacct(*JOBS, end="|\n"),
    "other order": sacct(*JOBS, columns=sorted(JOBS[0])),
    **{
        f"delimiter {mark!r}": sacct(*JOBS, separator=mark)
        for mark in (";", "\t", ",", "^|^", "<SEP>", "\x1f")
    },
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": f"Jobs, January\n\n{HEADER}\n\n{BODY}{'|' * 13}\n",
    "header respelled": f"{HEADER.upper().replace('JOBID', 'Job ID ')}\n{BODY}",
    "padded": CLEAN.replace("|", " | "),
    "joined end to end": CLEAN + CLEAN,
    "copied with its fence": f"```\n{CLEAN}```\n",
    "spreadsheet": from_spreadsheet(","),
    "all quoted": from_spreadsheet(";", csv.QUOTE_ALL),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_jobs(tmp_path, way):
    clean, saved = read(tmp_path, CLEAN, SINFO), read(tmp_path, SAVED[way], SINFO)
    assert clean.jobs.height == 4
    assert_frame_equal(saved.jobs, clean.jobs)
    assert_frame_equal(saved.placements, clean.placements)
    assert saved.excluded.is_empty()


@pytest.mark.parametrize("end", ["\n", "|\n"])
def test_without_a_header_the_columns_must_be_named(tmp_path, end):
    body = sacct(*JOBS, end=end).split("\n", 1)[1]
    assert "--sacct-columns" in refusal(tmp_path, body)
    named = read(tmp_path, body, sacct_columns=tuple(HEADER.replace("JobName", "jobname%30").split("|")))
    assert_frame_equal(named.jobs, read(tmp_path, CLEAN).jobs)


@pytest.mark.parametrize("name", ["a|b", "|", 'say "hi', "two\nlines", "a|b\nc|d\n7", "x\n\ny"])
@pytest.mark.parametrize("position", [0, 1, 7, 13])
@pytest.mark.parametrize("batch_characters", [10, 10_000])
def test_free_text_may_hold_separators_and_line_breaks(
    tmp_path, monkeypatch, name, position, batch_characters
):
    monkeypatch.setattr(table, "_BATCH_CHARACTERS", batch_characters)
    columns = [column for column in JOBS[0] if column != "JobName"]
    columns.insert(position, "JobName")
    jobs = [job("1", 1, JobName=name), job("2", 2, JobName=name), job("3", 3)]
    trace = read(tmp_path, sacct(*jobs, columns=columns))
    assert rows(trace.jobs, "job_id", "user", "gpus") == [("1", "ann", 1), ("2", "ann", 2), ("3", "ann", 3)]
    assert trace.excluded.is_empty()
    if position in (1, 7) or "\n" not in name:
        assert trace.jobs["name"][0] == name


def test_several_free_text_columns(tmp_path):
    trace = read(tmp_path, sacct(job("1", JobName="a|b", Comment="c|d\ne", WorkDir="/w")))
    assert rows(trace.jobs, "name", "user", "gpus") == [("a|b", "ann", 1)]


def test_a_row_that_reads_two_ways_is_excluded(tmp_path):
    columns = ["JobID", "JobName", "User", "Comment", "Submit", "Start", "End", "AllocTRES"]
    trace = read(tmp_path, sacct(job("1"), job("2", JobName="a|b", Comment="c"), columns=columns))
    assert trace.jobs["job_id"].to_list() == ["1"]
    assert trace.excluded["job_id"].to_list() == ["file0, line 3"]


@pytest.mark.parametrize("columns", [None, [*list(JOBS[0])[:1], *list(JOBS[0])[2:], "JobName"]])
def test_a_row_that_is_cut_off_is_reported(tmp_path, columns):
    trace = read(tmp_path, sacct(job("1"), job("2"), columns=columns)[:-60])
    assert trace.jobs["job_id"].to_list() == ["1"]
    assert trace.excluded["job_id"].to_list() == ["file0, last line"]
    assert "may be cut off" in assumed(trace)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "JobID  JobName  Partition\n------ -------- ---------\n1      trai+    gpu\n",
            ["fixed-width", "-P"],
        ),
        ("JobID|JobName|Partition|State\n1|a|gpu|FAILED\n", ["no Submit or Start or End column"]),
        (HEADER + "\n", ["holds no jobs", "-a"]),
        (SINFO, ["no output of sacct"]),
        (sacct(job("1"), job("2", Start="Ystday 12:00")), ["line 3, column Start", "SLURM_TIME_FORMAT"]),
        (sacct(job("1"), job("2", End="soon")), ["line 3, column End", "'soon'"]),
        (sacct(job("1"), job("2", "many")), ["line 3, column ReqTRES", "many"]),
        (sacct(job("1"), job("2", Timelimit="long")), ["line 3, column Timelimit", "LONG"]),
        (sacct(job("1", NodeList="g[1-")), ["line 2, column NodeList", "not a host list"]),
        (sacct(job("1"), columns=["JobID", "State", "Start", "End"]), ["no Submit column"]),
        (CLEAN.encode("utf-16"), ["UTF-16"]),
    ],
)
def test_refusals_name_the_place_and_the_cause(tmp_path, text, words):
    message = refusal(tmp_path, text)
    assert all(word in message for word in words), message


def test_a_row_of_totals_is_no_job(tmp_path):
    trace = read(tmp_path, sacct(job("1", NNodes="inf"), job("Total", Submit=10**9)))
    assert trace.jobs["job_id"].to_list() == ["1"]
    assert trace.excluded.rows() == [("file0, line 3", "it has no job id")]


@pytest.mark.parametrize("mark", [".", ",", "\u202f"])
def test_counts_may_have_marks_for_thousands(tmp_path, mark):
    trace = read(tmp_path, sacct(job("1", TimelimitRaw=f"1{mark}440")), SINFO.replace("512", f"512{mark}"))
    assert trace.jobs["time_limit_s"].item() == 86_400
    assert trace.nodes["memory_gb"].to_list() == [500, 500]


def local(**times):
    """On the night that Berlin has 02:00 to 03:00 twice."""
    return {name: f"2025-10-26T{time}:00" for name, time in times.items()}


def test_a_repeated_hour_is_settled_by_the_jobs_other_times(tmp_path):
    times = local(Submit="01:50", Eligible="01:50", Start="02:40", End="02:10")
    trace = read(tmp_path, sacct(job("1", **times)), timezone="Europe/Berlin")
    assert trace.jobs["duration_s"].item() == 1800
    times |= local(End="03:10")
    trace = read(tmp_path, sacct(job("1", **times, Elapsed="01:30:00")), timezone="Europe/Berlin")
    assert trace.jobs["duration_s"].item() == 5400


def test_a_repeated_hour_that_stays_unclear_needs_the_flag(tmp_path):
    text = sacct(job("1", **local(Submit="01:50", Eligible="01:50", Start="02:40", End="03:10")))
    assert "--repeated-hour" in refusal(tmp_path, text, timezone="Europe/Berlin")
    for hour, seconds in (("first", 5400), ("second", 1800)):
        assert (
            read(tmp_path, text, timezone="Europe/Berlin", repeated_hour=hour).jobs["duration_s"].item()
            == seconds
        )


STRAYS = {
    "squeue": "JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n7 gpu a ann PD 0:00 1 (Priority)\n",
    "squeue with times": "JOBID|PARTITION|STATE|SUBMIT_TIME|START_TIME\n7|gpu|PENDING|1767225600|N/A\n",
    "sprio": "  JOBID PARTITION PRIORITY SITE AGE\n      7 gpu            60    0  27\n",
    "sshare": "Account|User|RawShares|NormShares|GrpTRESMins\nroot|||0.000000|\n",
    "plain sacct": "JobID  JobName  Partition\n------ -------- ---------\n1      trai+    gpu\n",
    "sacct of other columns": "JobID|Account|MaxRSS\n1|red|4K\n",
    "squeue without a header": "7|PENDING|1767225600|1767225700\n",
    "plain sacctmgr": "   Name  GrpTRES MaxJobsPU\n------- -------- ---------\n normal  0\n",
    "squeue in JSON": '{"jobs": [{"job_id": 7, "derived_exit_code": 0, "job_state": ["PENDING"]}]}\n',
    "an error in JSON": '{"meta": {"plugin": "openapi/dbv0.0.38"}, "errors": [{"error": "x"}], "jobs": []}\n',
    "notes": "To do\nPartitionName=gpu needs more nodes\n",
    "junk": bytes(range(256)) * 9,
    "UTF-16": "a note".encode("utf-16"),
    "old Office": b"\xd0\xcf\x11\xe0" + bytes(600),
    "open quote": 'submit_time,"a\n',
}


@pytest.mark.parametrize("stray", STRAYS)
def test_a_stray_file_never_stops_the_rest(tmp_path, stray):
    trace = read(tmp_path, CLEAN, SINFO, named={"jobs.txt": STRAYS[stray]})
    assert trace.jobs.height == 4
    assert "not read: jobs.txt" in assumed(trace)
    assert "To do" not in assumed(trace)


def test_an_export_that_cannot_be_used_is_named_with_the_cause(tmp_path, caplog):
    trace = read(
        tmp_path, CLEAN, named={"may.txt": sacct(job("9"), columns=["JobID", "State", "Start", "End"])}
    )
    assert trace.jobs.height == 4
    assert "Not read: may.txt has no Submit column" in caplog.text


def test_an_odd_byte_spoils_one_name(tmp_path):
    jobs = sacct(job("1", User="rené"), job("2", User="renè"), job("3")).encode("latin-1")
    beside = ["# für GPUs\nClusterName=c\n", "NodeName=g1 CPUTot=8 Gres=gpu:4 RealMemory=9999 Reason=é\n"]
    trace = read(tmp_path, jobs, *(text.encode("latin-1") for text in beside))
    assert trace.jobs["user"].to_list() == ["ren\\xe9", "ren\\xe8", "ann"]
    assert (trace.nodes["gpus"].item(), trace.site["problem"].item()) == (4, None)
    assert "not UTF-8" in assumed(trace)


@pytest.mark.parametrize(
    ("qos", "resources"),
    [
        ("normal|", "cpu=4,gres/gpu=2,node=1|cpu=4,gres/gpu=2,node=1"),
        ("", "cpu=4,gres/gpu=2,node=1|cpu=4,gres/gpu=2,node=1"),
        ("", "gpu:2|cpu=4,node=1|cpu=4,node=1"),
        ("", "|cpu=4,gres/gpu=2,node=1|cpu=4,gres/gpu=2,node=1"),
        ("", "gpu:2|cpu=4,node=1"),
    ],
)
def test_the_logs_of_each_version_of_xdmod(tmp_path, qos, resources):
    times = "|".join(f"2026-01-01T00:{minute}:00" for minute in ("00", "00", "10", "30"))
    row = f"1|1|c|gpu|{qos}lab|staff|100|ann|1001|{times}|00:20:00|0:0|COMPLETED|1|4|4|16Gn|{resources}"
    trace = read(tmp_path, f"{row}|02:00:00|g1|a|b\n")
    columns = ("tenant", "user", "gpus", "start_s", "time_limit_s", "name")
    assert rows(trace.jobs, *columns) == [("lab", "ann", 2, 600, 7200, "a|b")]


@pytest.mark.parametrize("name", ["train", "a|b", "sbatch"])
def test_a_separator_in_the_submit_line_stays_out_of_the_name(tmp_path, name):
    row = job("1", JobName=name, SubmitLine="/usr/bin/sbatch -C a|b --wrap cat x | srun wc")
    columns = [*(column for column in job("1") if column != "JobName"), "JobName", "SubmitLine"]
    assert read(tmp_path, sacct(row, columns=columns)).jobs["name"].item() == name
