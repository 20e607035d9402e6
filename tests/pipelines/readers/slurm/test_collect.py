"""The collector, against stand-ins for Slurm's commands."""

import os
import subprocess
import time

import polars as pl
import pytest
from click.testing import CliRunner

from tests.pipelines.policies.test_slurm_values import CONFIG, PARTITIONS
from tests.pipelines.readers.slurm.exports import job, sacct
from whywait._cli import main
from whywait._systems.reading import read_trace
from whywait._systems.site import site_policy
from whywait._systems.slurm.trace.options import read_options

COLUMNS = [
    "JobID",
    "JobIDRaw",
    *(name for name in job("1") if not name.startswith("Job")),
    "JobName",
    "SubmitLine",
]
SUBMIT_LINES = [
    "sbatch -w g1 --export=ALL,TOKEN=secret --exclusive -Ca|b --wrap echo secret -x secret\nsecret|2|3",
    "/home/secret/bin/srun --comment secret -H -d afterok:1 --exclusive=user python t.py --exclude secret",
    "sbatch -W --array 1-9%2 --wait -L sim:2 --begin=now+60 job.sh -w secret",
    "",
]
JOB = """\
JobId=7 ArrayJobId=7 ArrayTaskId=1-9%2 ArrayTaskThrottle=2 JobName=train
   JobState=PENDING Reason=Dependency Dependency=afterok:1(unfulfilled)
   SubmitTime=1767225600 EligibleTime=Unknown
   ReqNodeList=g1 ExcNodeList=(null)
   Features=a|b DelayBoot=00:00:00
   OverSubscribe=OK Contiguous=0 Licenses=(null) Network=(null)
"""
FREE_TEXT = (
    "   Command=secret\n   SubmitLine=a\n   Features=secret\n   WorkDir=/secret\n   MailUser=secret\n\n"
)
# It prints the file that is named after the command and its subject, and fails if there is none.
COMMAND = """#!/bin/sh
cd "$(dirname "$0")"
subject=$(echo "$*" | sed -n 's/.*show \\([a-z]*\\).*/-\\1/p')
cat "$(basename "$0")$subject.out"
"""
SACCT = """#!/bin/sh
cd "$(dirname "$0")"
while [ "$1" != -S ]; do shift; done
from=$(date -d "$2" +%s) to=$(date -d "$4" +%s)
[ $((to - from)) -le "$(cat widest)" ] || { echo "Too wide of a date range in query" >&2; exit 95; }
echo "$from $to" >> asked
cat sacct.out
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    (cluster := tmp_path / "cluster").mkdir()
    rows = [
        job(str(n), JobIDRaw=str(n), JobName="a|\nb", SubmitLine=line)
        for n, line in enumerate(SUBMIT_LINES, 1)
    ]
    files = {
        **dict.fromkeys(("scontrol", "sacctmgr", "sprio", "sshare"), COMMAND),
        "sacct": SACCT,
        "widest": "9999999",
        "sacct.out": sacct(*rows, columns=COLUMNS, separator="\x1f"),
        "scontrol-job.out": JOB + FREE_TEXT,
        "scontrol-config.out": f"{CONFIG}JobCompLoc = http://ann:secret@host\n",
        "scontrol-partition.out": PARTITIONS,
    }
    for name, text in files.items():
        (cluster / name).write_text(text)
        (cluster / name).chmod(0o700)
    monkeypatch.setenv("PATH", f"{cluster}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_CONF", str(cluster / "slurm.conf"))
    monkeypatch.chdir(tmp_path)
    return cluster


def collect(*words):
    return CliRunner().invoke(main, ["collect", *words])


def texts(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_a_configless_site_reads_whole_although_commands_fail(cluster, tmp_path, capfd):
    assert collect("slurm", "my $cluster").exit_code == 0
    assert "qos.txt is left out, since sacctmgr failed" in capfd.readouterr().err
    trace = read_trace(tmp_path / "my $cluster")
    assert trace.jobs.select("job_id", "name").rows() == [(n, "a| b") for n in "1234"]
    assert site_policy(trace.site).order.pool_tiers == {"gpu": 5, "empty": 1}


def test_files_are_private_and_hold_what_is_read_but_no_secret(cluster, tmp_path):
    conf = (
        "ClusterName=c # secret\nAccountingStoragePass = \\\n secret\nInclude more/%c.conf\nInclude absent\n"
    )
    (cluster / "slurm.conf").write_text(conf)
    (cluster / "more").mkdir()
    (cluster / "more" / "c.conf").write_text('JobCompPass="a secret"\r\nNodeName=g1 \\\n Gres=gpu:8\r\n')
    (cluster / "topology.conf").write_text("SwitchName=s Nodes=g1")
    assert collect("slurm", "out").exit_code == 0
    saved = texts(out := tmp_path / "out")
    assert not any("secret" in text for text in saved.values())
    assert not any(path.stat().st_mode & 0o077 for path in (out, *out.iterdir()))
    assert saved["slurm.conf"] == "ClusterName=c\nNodeName=g1 Gres=gpu:8\nInclude absent\n"
    assert (saved["topology.conf"], saved["jobs.txt"]) == ("SwitchName=s Nodes=g1\n", JOB)
    kept = [row.partition("|a| b|")[2] for row in saved["sacct.txt"].splitlines()[1:5]]
    assert read_options(pl.Series(kept)).equals(read_options(pl.Series(SUBMIT_LINES)))


def test_the_period_is_covered_in_pieces_that_the_site_allows(cluster):
    (cluster / "widest").write_text("36000")
    began = int(time.time())
    assert collect("slurm", "out", "--days", "2").exit_code == 0
    starts, ends = zip(
        *(map(int, line.split()) for line in (cluster / "asked").read_text().splitlines()), strict=True
    )
    assert starts[1:] == ends[:-1]
    assert began <= starts[0] + 2 * 86_400 <= ends[-1] <= time.time()


@pytest.mark.parametrize("broken", ["widest", "sacct.out"])
def test_without_jobs_nothing_is_left(cluster, tmp_path, capfd, broken):
    (cluster / "widest").write_text("0") if broken == "widest" else (cluster / broken).unlink()
    assert collect("slurm", "out").exit_code == 1
    assert "sacct failed" in capfd.readouterr().err
    assert texts(tmp_path / "out") == {}


def test_a_folder_in_use_is_left_alone(cluster, tmp_path, capfd):
    (out := tmp_path / "out").mkdir()
    (out / "sacct.txt").write_text("mine")
    assert collect("slurm", "out").exit_code == 1
    assert "is not empty" in capfd.readouterr().err
    assert texts(out) == {"sacct.txt": "mine"}


def test_the_printed_script_does_the_same(cluster, tmp_path):
    (tmp_path / "collect.sh").write_text(collect("slurm", "--script").stdout)
    subprocess.run(["sh", "collect.sh", "-a"], check=True)
    collect("slurm", "b")
    by_script, by_command = (texts(tmp_path / name) for name in ("-a", "b"))
    assert int(by_script.pop("now.txt")) <= int(by_command.pop("now.txt"))
    assert by_script == by_command != {}


@pytest.mark.parametrize(
    ("words", "message"), [(["slurm"], "either DIR or --script"), (["pbs", "out"], "Choose one of: slurm")]
)
def test_a_wrong_command_line(words, message):
    assert message in collect(*words).output
