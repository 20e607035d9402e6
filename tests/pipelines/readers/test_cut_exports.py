"""An export that is cut off, at any byte, is refused or warned of."""

import bz2
import gzip
import json
import lzma

import pytest
import yaml

from tests.pipelines.readers.kubernetes.dumps import Kueue, listing, node
from tests.pipelines.readers.packing import as_tar, as_zip
from tests.pipelines.readers.slurm.exports import job, sacct
from tests.pipelines.readers.test_swf import line
from whywait._errors import WhywaitError

JOBS = "job_id,submit_time,gpus,tenant,duration\na,0,1,José,3600\nb,1,2,José,60\nc,2,1,José,4817\n"
NODES = "node,gpus\nn1,16\nn2,8\nn3,12\n"
SACCT = sacct(job("1"), job("2", JobName="a|b|c", NodeList="g12"))
SACCT_JSON = json.dumps({"jobs": [{"job_id": 1, "time": {"submission": 10**9, "start": 10**9 + 50}}]})
SCONTROL = "".join(
    f"NodeName={name} CPUTot=64\n Gres=gpu:8\n RealMemory=512000\n Partitions=gpu\n BootTime=None\n\n"
    for name in ("g1", "g12")
)
OBJECTS = [node("n1"), *Kueue().ran("trainer", 4, "n1", 10, 90)]
FOLDER = {"jobs.csv": JOBS.encode(), "nodes.csv": NODES.encode()}

# The file that is cut, where its last row or part begins, and the whole files beside it.
EXPORTS = {
    "jobs": ("jobs.csv", JOBS, "c,2", {"nodes.csv": NODES}),
    "quoted": ("jobs.csv", JOBS.replace("4817", '"4817"'), "c,2", {"nodes.csv": NODES}),
    "nodes": ("nodes.csv", NODES, "n3", {"jobs.csv": JOBS}),
    "sacct": ("sacct.txt", SACCT, "2|a", {"nodes.txt": SCONTROL}),
    "sacct json": ("sacct.json", SACCT_JSON, "start", {}),
    "scontrol": ("nodes.txt", SCONTROL, "NodeName=g12", {"sacct.txt": sacct(job("1"))}),
    "sinfo": ("sinfo.txt", "g1|gpu|64|512|gpu:16\ng2|gpu|64|512|gpu:12\n", "g2", {"s.txt": sacct(job("1"))}),
    "swf": ("a.swf", "; MaxProcs: 64\n" + line(1) + line(2, run=4817), " 2 0", {}),
    "kubernetes json": ("dump.json", json.dumps(listing(OBJECTS)), "finishedAt", {}),
    "kubernetes yaml": ("dump.yaml", yaml.safe_dump(listing(OBJECTS)), "  status:", {}),
    "kubernetes objects": ("dump.yaml", yaml.safe_dump_all(OBJECTS), "finishedAt", {}),
}


@pytest.mark.parametrize("cuts", [12, pytest.param(10**6, id="all", marks=pytest.mark.slow)])
@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_cut_within_a_line(files, warned, export, cuts):
    name, text, last_part, beside = EXPORTS[export]
    content = text.encode()
    for other, whole in {**beside, name: content}.items():
        files.write(other, whole)
    whole = files.read()
    assert not warned.messages
    sizes = range(content.rindex(last_part.encode()) + 1, len(content))
    for size in sizes[:: -(1 + len(sizes) // cuts)]:
        if content[:size].rstrip(b" ").endswith(b"\n") or not content[:size].rpartition(b"\n")[2].strip():
            continue
        files.write(name, content[:size])
        warned.clear()
        try:
            trace = files.read()
        except WhywaitError as error:
            assert name in str(error) and not warned.messages
            continue
        if export not in (
            "jobs",
            "quoted",
            "nodes",
            "sinfo",
        ):  # A table that people edit may be whole like this.
            assert set(trace.jobs.rows()) <= set(whole.jobs.rows()), content[:size]
            assert set(trace.nodes.rows()) <= set(whole.nodes.rows()), content[:size]
        if not (name.endswith(".yaml") and trace.jobs.equals(whole.jobs)):  # only the List's closing is cut
            (warning,) = warned.messages
            assert name in warning and "cut off" in warning and warning in files.notes(trace)


def test_a_listing_in_yaml_that_is_cut_between_lines(files):
    lines = yaml.safe_dump(listing(OBJECTS)).splitlines(keepends=True)
    for count in range(2, lines.index("kind: List\n") + 1):
        assert "is cut off" in files.refusal(files.write("dump.yaml", "".join(lines[:count])))


def test_a_node_that_is_cut_between_lines(files):
    files.write("sacct.txt", SACCT)
    files.write("nodes.txt", SCONTROL[: SCONTROL.rindex(" Partitions")])
    assert "node g12: its description is cut off" in files.refusal()


@pytest.mark.parametrize(
    "packed",
    [
        *(compress(JOBS.encode()) for compress in (gzip.compress, bz2.compress, lzma.compress)),
        as_zip(FOLDER),
        as_tar(FOLDER),
        as_tar(FOLDER, "w")[:2560],  # up to the mark of its end
    ],
    ids=["gzip", "bzip2", "xz", "zip", "compressed tar", "tar"],
)
def test_a_packed_file_is_refused_wherever_it_is_cut(files, packed):
    assert len(files.read(files.write("export", packed)).jobs) == 3
    for size in {*range(len(packed) // 2, len(packed) - 20, 7), min(1024, len(packed) - 20)}:
        assert "cut off" in files.refusal(files.write("export", packed[:size]))


def test_a_cut_in_a_character_is_called_so(files):
    assert "line 4: it is cut off" in files.refusal(files.write("jobs.csv", JOBS.encode()[:-7]))


def test_a_whole_table_without_a_last_line_break_gives_the_same_trace(files, warned):
    files.write("jobs.csv", JOBS.replace("4817\n", "48"))
    files.write("nodes.csv", "node,gpus\nn1,16\nn2,8")
    trace = files.read()
    assert (trace.jobs["duration_s"].to_list(), trace.nodes["gpus"].to_list()) == ([3600, 60, 48], [16, 8])
    assert "jobs.csv does not end with a line break" in warned.text


def test_other_signs_of_a_failed_export_are_warned_of(files, warned, tmp_path):
    files.write("joined.txt", sacct(job("1"), job("2"))[:-40] + sacct(job("3")))
    files.write("march.txt", "")
    assert files.read().jobs["job_id"].to_list() == ["1", "3"]
    (tmp_path / "a.swf").write_text("; MaxRecords: 2\n" + line(1))
    files.read(tmp_path / "a.swf")
    assert warned.messages == [
        "march.txt is empty, or stops in its first line. If its export failed, run that again.",
        "Lines of joined.txt that are cut off or fit no row, listed as excluded: 1.",
        "The header announces 2 records, but the file has 1.",
    ]


def test_the_terminal_says_so(whywait, tmp_path):
    (tmp_path / "sacct.txt").write_text(SACCT[:-2])
    assert (
        "Warning: sacct.txt does not end with a line break"
        in whywait("ingest", tmp_path / "sacct.txt").stderr
    )
