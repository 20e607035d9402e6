import bz2
import gzip
import io
import json
import os
import shutil
import tarfile
import time
from itertools import count
from pathlib import Path

import pytest

from tests.pipelines.readers.kubernetes import dumps
from tests.pipelines.readers.slurm.exports import SINFO, T0, job, pending, sacct
from whywait._services.refresh import history, inbox
from whywait._services.refresh.intake import take_in
from whywait._services.refresh.settings import Inbox
from whywait._store.entries import get_trace
from whywait._store.manifest import read_manifest

FIRST = sacct(job(1), job(2, State="RUNNING", End="Unknown"), pending(3))
SECOND = sacct(
    job(2, End=500), job(3, Start=500, End=600), job(4, Submit=550, Eligible=550, Start=600, End=700)
)
BOTH = {"1": 100, "2": 490, "3": 100, "4": 100}
TABLE = "job_id,submit_time,start_time,end_time,gpus\n"


def of_cluster(name, *ids):
    return sacct(*(job(each, Cluster=name) for each in ids))


@pytest.fixture
def take(workspace):
    return lambda **settings: take_in(workspace, Inbox(settle_s=0, **settings))


@pytest.fixture
def trace(workspace):
    return lambda name="lab": get_trace(workspace, read_manifest(workspace).trace(name))


@pytest.fixture
def job_counts(workspace):
    return lambda: {name: each.tables["jobs"].rows for name, each in read_manifest(workspace).traces.items()}


def durations(trace):
    assert trace.jobs["job_id"].is_unique().all()
    return dict(trace.jobs.select("job_id", "duration_s").rows())


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def archive(**members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in members.items():
            member = tarfile.TarInfo(f"export/{name}.txt")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


@pytest.mark.parametrize("weeks", [(FIRST, SECOND), (SECOND, FIRST)], ids=["in order", "out of order"])
def test_one_file_name_reused_each_week_makes_one_history(workspace, drop, take, trace, weeks):
    for week in weeks:
        drop("lab/sacct.txt", week)
        assert take().added == {"lab": ["data/inbox/lab/sacct.txt"]}
    assert durations(trace()) == BOTH
    assert files_in(workspace.inbox) == []


def test_the_same_file_again_changes_nothing(workspace, drop, take):
    drop("lab/a.txt", FIRST), drop("lab/sinfo.txt", SINFO), take()
    before = read_manifest(workspace).traces, files_in(workspace.raw)
    drop("lab/b.txt", FIRST), drop("lab/sinfo.txt", SINFO)
    assert not take().problems
    assert (read_manifest(workspace).traces, files_in(workspace.raw)) == before


def test_a_file_waits_until_it_has_settled_and_longer_if_it_looks_unfinished(workspace, drop, monkeypatch):
    def settled_after(seconds):
        monkeypatch.setattr(time, "time", lambda: now + seconds)
        return {path.name for path in inbox.settled(workspace, 1000)}

    for name in ("whole.txt", ".hidden.txt", "a.txt.part", "b.CRDOWNLOAD", ".rsync/c.txt"):
        os.utime(drop(name, FIRST), (0, 0))  # as `cp -p` does
    drop("empty.txt", ""), drop("paused.txt", FIRST[:-1])
    now = time.time()
    assert settled_after(0) == set()
    assert settled_after(1001) == {"whole.txt"}
    assert settled_after(4001) == {"whole.txt", "empty.txt", "paused.txt"}


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs Linux")
def test_a_file_that_is_still_open_is_left_alone(drop, take):
    with drop("lab/sacct.txt", FIRST).open("a"):
        assert not take().added
    assert take().added


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("cut.txt", SECOND[:-2], "cut off"),
        ("cut.gz", gzip.compress(SECOND.encode())[:-20], "cut off"),
        ("empty.txt", "", "is empty"),
        ("notes.txt", "Dear all,\n", "no export that the inbox knows"),
        ("noise.bin", bytes(range(256)), "no export that the inbox knows"),
        ("times.txt", sacct(job(9, Start="soon")), "times.txt, line 2, column Start"),
        ("sinfo2.txt", SINFO + "g3|gpu\n", "sinfo2.txt, line 3"),
        ("jobs.csv", TABLE + "a,0,1,2,1\n", "table format"),
        ("week.tgz", archive(sacct=sacct(job(9)), sinfo=SINFO[:-3]), "week.tgz/export/sinfo.txt"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 11 else "",
)
def test_a_bad_file_is_set_aside_and_the_others_go_on(workspace, drop, take, trace, name, content, reason):
    drop("lab/1.txt", FIRST), drop(f"lab/{name}", content), drop("lab/2.txt", SECOND)
    (problem,) = take().problems
    assert problem.startswith(f"data/inbox/lab/{name} is set aside as data/rejected/lab/{name}.")
    assert files_in(workspace.rejected) == [f"lab/{name}", f"lab/{name}.reason.txt"]
    written = (workspace.rejected / f"lab/{name}.reason.txt").read_text()
    assert reason in written and written.strip() in problem and "whywait-" not in written
    assert durations(trace()) == BOTH
    assert not take().problems


def test_bad_files_of_one_name_are_all_kept(workspace, drop, take):
    for text in ("one\n", "two\n"):
        drop("bad.txt", text), take()
    assert [(workspace.rejected / name).read_text() for name in ("bad.txt", "2-bad.txt")] == [
        "one\n",
        "two\n",
    ]


def test_loose_files_go_by_the_cluster_that_they_name(drop, take, job_counts):
    drop("sinfo.txt", SINFO), take()
    drop("week-1.txt", of_cluster("lab", 1, 2)), take()
    drop("week-2.txt", of_cluster("lab", 2, 3)), drop("week-3.txt", sacct(job(4))), take()
    assert job_counts() == {"lab": 4}
    drop("other.txt", of_cluster("farm", 1)), drop("unclear.txt", sacct(job(5)))
    (problem,) = take().problems
    assert "unclear.txt" in problem and "farm, lab" in problem
    drop("unclear.txt", sacct(job(5))), take(cluster="farm")
    assert job_counts() == {"lab": 4, "farm": 2}


def test_loose_files_that_name_no_cluster_make_one_history(drop, take, trace):
    drop("week-1.txt", FIRST), take()
    drop("week-2.txt", SECOND), drop("slurm.conf", "ClusterName=lab\nNodeName=g[1-3] Gres=gpu:8\n"), take()
    assert durations(trace("cluster")) == BOTH
    assert trace("cluster").nodes.height == 3


def test_another_clusters_jobs_do_not_join_a_history(drop, take, job_counts):
    drop("lab/a.txt", of_cluster("lab", 1)), take()
    drop("lab/b.txt", of_cluster("farm", 7))
    assert "farm, lab" in take().problems[0]
    assert job_counts() == {"lab": 1}


def test_nodes_may_come_first_and_the_latest_list_stands(workspace, drop, take, trace, job_counts):
    drop("lab/sinfo-1.txt", SINFO)
    assert (take().problems, job_counts()) == ([], {})
    drop("lab/sacct.txt", FIRST), take()
    assert trace().nodes.select("node", "gpus").rows() == [("g1", 8), ("g2", 8)]
    drop("lab/a-new-list.txt", "g1|gpu*|64|512000|gpu:a100:4|idle\n"), take()
    assert trace().nodes.select("node", "gpus").rows() == [("g1", 4)]
    assert [path.read_text() for path in workspace.history("lab").glob(".replaced/*/*")] == [SINFO]


def test_archives_and_gzipped_files_are_taken(drop, take, trace):
    drop("lab/1.tar.gz", archive(sacct=FIRST, sinfo=SINFO)), take()
    drop("lab/2.txt.gz", gzip.compress(SECOND.encode())), take()
    assert (durations(trace()), trace().nodes.height) == (BOTH, 2)


def test_tables_grow_too(drop, take, trace):
    (
        drop("lab/week 1.csv", TABLE + "a,0,0,10,1\nb,5,,,1\n"),
        drop("lab/nodes.csv", "node,gpus\nn1,8\n"),
        take(),
    )
    (
        drop("lab/2.csv.bz2", bz2.compress(f"{TABLE}b,5,10,30,1\n".encode())),
        drop("lab/nodes.csv", "node,gpus\nn2,4\n"),
    )
    assert not take().problems
    assert (durations(trace()), trace().nodes["node"].to_list()) == ({"a": 10, "b": 20}, ["n2"])


def test_kubernetes_dumps_are_dated_by_their_paths(drop, take, trace):
    def dump(stamp, name, *objects):
        drop(f"lab/20260301T{stamp}Z/{name}.json", json.dumps(dumps.listing(objects)))
        assert not take().problems

    dump("001000", "nodes", dumps.node("n1"))
    dump("001000", "pods", dumps.pod("a", gpus=4, on="n1"), dumps.pod("b", gpus=4, on="n1"))
    dump("010000", "pods", dumps.pod("a", gpus=4, on="n1", finished=900), dumps.pod("b", gpus=4, on="n1"))
    assert (durations(trace()), trace().nodes.height) == ({"ml/a": 900, "ml/b": 3600}, 1)


def test_an_ingested_trace_grows_with_its_options(whywait, drop, take, trace, tmp_path):
    def local(job_id):
        times = dict.fromkeys(("Submit", "Eligible", "Start"), "2026-01-01T09:00:00")
        return sacct(job(job_id, **times, End="2026-01-01T10:00:00"))

    (tmp_path / "lab.txt").write_text(local(1))
    whywait("ingest", tmp_path / "lab.txt", "--timezone", "Asia/Tokyo", "--pseudonyms")
    drop("lab/next.txt", local(2))
    assert not take().problems
    (tmp_path / "lab.txt").unlink()
    whywait("ingest", "lab")
    assert trace().jobs.select("job_id", "submit_s").sort("job_id").rows() == [("1", T0), ("2", T0)]
    assert "ann" not in trace().jobs["user"]


@pytest.mark.parametrize(
    ("change", "reason"), [(Path.unlink, "is gone"), (lambda path: path.write_text(SECOND), "lacks 1 jobs")]
)
def test_an_ingested_trace_is_never_replaced(whywait, workspace, drop, take, tmp_path, change, reason):
    (tmp_path / "lab.txt").write_text(FIRST)
    whywait("ingest", tmp_path / "lab.txt")
    before = read_manifest(workspace).traces
    change(tmp_path / "lab.txt"), drop("lab/next.txt", SECOND)
    assert reason in take().problems[0]
    assert read_manifest(workspace).traces == before


def test_a_damaged_history_is_not_blamed_on_a_new_file(workspace, drop, take, trace):
    drop("lab/1.txt", FIRST), take()
    (kept,) = workspace.history("lab").iterdir()
    kept.write_text(sacct(job(1, Start="soon"))), drop("lab/2.txt", SECOND)
    assert f"data/raw/history/lab/{kept.name}" in take().problems[0]
    kept.write_text(FIRST)
    assert not take().problems
    assert durations(trace()) == BOTH


def test_a_deleted_history_does_not_shrink_the_trace(workspace, drop, take, job_counts):
    drop("lab/1.txt", FIRST), take()
    shutil.rmtree(workspace.raw), drop("lab/2.txt", sacct(job(9)))
    assert "lacks 3 of the trace's jobs" in take().problems[0]
    assert (job_counts(), len(inbox.taken(workspace))) == ({"lab": 3}, 1)


def test_a_history_moves_with_its_workspace_and_rebuilds_the_trace(workspace, drop, take, shell_at, tmp_path):
    drop("lab/1.txt", FIRST), drop("lab/2.txt", SECOND), take()
    moved = shell_at(workspace.root.rename(tmp_path / "moved"))
    assert "4 jobs" in moved("ingest", "lab").stdout
    shutil.rmtree(moved.workspace.parquet)
    assert "lab: 4 jobs" in moved("ingest", moved.workspace.history("lab")).stdout


@pytest.mark.slow
def test_a_kill_at_any_step_loses_nothing_and_doubles_nothing(workspace, drop, take, trace, monkeypatch):
    def dying(function, last):
        def step(*arguments, **options):
            if next(steps) == last:
                raise KeyboardInterrupt
            return function(*arguments, **options)

        return step

    for last in count():
        shutil.rmtree(workspace.root, ignore_errors=True)
        drop("lab/sacct.txt", FIRST), drop("lab/sinfo.txt", SINFO), take()
        drop("lab/sacct.txt", SECOND), drop("lab/sinfo.txt", SINFO.split("\n")[0] + "\n"), drop("bad", "x\n")
        steps = count()
        with monkeypatch.context() as patch:
            for owner, name in [(Path, "rename"), (Path, "replace"), (shutil, "move"), (inbox, "discard")]:
                patch.setattr(owner, name, dying(getattr(owner, name), last))
            patch.setattr(history, "ingest", dying(history.ingest, last))
            try:
                take()
                break
            except KeyboardInterrupt:
                pass
        take()
        assert (durations(trace()), trace().nodes.height) == (BOTH, 1)
        assert (files_in(workspace.inbox), files_in(workspace.rejected)) == ([], ["bad", "bad.reason.txt"])
    assert last > 8


@pytest.mark.parametrize("name", ["<b>'a\" [x]*", "=1+1", "-rf", "x..", "é" * 120])
def test_hostile_names_stay_text(workspace, drop, take, job_counts, name):
    drop(f"{name}/{name}.txt", FIRST), drop(f"{name}/{name}\n\x1b[2J", "x\n")
    (problem,) = take().problems
    assert problem.isprintable()
    assert job_counts() == {name: 3}
    assert workspace.history(name).parent == workspace.raw / "history"


def test_a_cluster_name_is_not_a_path_and_a_link_is_not_followed(workspace, drop, take, job_counts, tmp_path):
    (tmp_path / "mine.txt").write_text(FIRST)
    drop(os.fsdecode(b"caf\xe9.txt"), of_cluster("../../up", 1))
    (workspace.inbox / "link").symlink_to(tmp_path)
    assert "is a link" in take().problems[0]
    assert job_counts() == {"../../up": 1}
    assert [folder.name[:3] for folder in (workspace.raw / "history").iterdir()] == ["up_"]
    assert (tmp_path / "mine.txt").read_text() == FIRST
