"""Made format-1.tar.xz and format-1.json: a made-up cluster's workspace, and what its views showed.

Every later release must open that very workspace, so it is never made again. A new format gets its own pair,
from `python -m tests.promises.freeze`.
"""

import json
import random
import re
import shutil
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import polars as pl
from click.testing import CliRunner

import whywait
from tests.promises.frozen import FOLDER, figures_of, thaw
from whywait._cli import main
from whywait._store.layout import Workspace
from whywait._store.manifest import FORMAT

START, HOUR = 1_704_067_200, 3600  # 2024-01-01
NODES = pl.DataFrame({"node": ["n1", "n2"], "gpus": 8, "gpu_type": "a100", "rack": ["r1", "r2"]})
QUOTAS = pl.DataFrame({"tenant": ["red", "blue"], "gpus": [12, 8]})
SETTINGS = """\
[schedule]
period = "daily"
timezone = "Europe/Paris"

[refresh]
policies = ["fifo", "mine"]
metrics = "whywait.prom"

[inbox]
settle_s = 0
"""
OBJECTIVES = """\
[[wait]]
percentile = 90
at_most = "2 h"
tenant = "*"

[[utilisation]]
at_least = "10%"
measured = true

[[preemption]]
at_most = "5%"

[[fragmentation]]
at_most = "2%"
"""
POLICY = 'base = "greedy"\n\n[blocking]\nround_s = 600\n'
# Its second job has a negative size, and is excluded.
SWF = "; MaxProcs: 8\n" + "".join(f"{job} 0 5 100 {size}{' -1' * 13}\n" for job, size in ((1, 4), (2, -1)))
# In PAI's layout, since its jobs have groups of workers.
PAI = {
    "pai_job_table.csv": "gang,i1,u1,Terminated,1000,5000\n",
    "pai_task_table.csv": "gang,worker,1,Terminated,1000,5000,400,10,50,T4\n",
    "pai_instance_table.csv": "gang,worker,n,w1,i1,Terminated,1060,4990,t4\n",
    "pai_machine_spec.csv": "t4,T4,96,512,2\n",
}


def history():
    """Jobs and allocations, as if a strict queue had scheduled them."""
    chance, count = random.Random(1), 160
    jobs = pl.DataFrame(
        {
            "job_id": [f"j{job}" for job in range(count)],
            "submit_time": [START + job // 8 * 10 * HOUR + job % 8 * 600 for job in range(count)],
            "duration": [chance.choice([1, 1, 2, 6]) * HOUR for _ in range(count)],
            "gpus": [chance.choice([1, 1, 2, 4, 8]) for _ in range(count)],
            "tenant": [chance.choice(["red", "blue"]) for _ in range(count)],
            "user": [chance.choice(["u1", "u2", "u3"]) for _ in range(count)],
        }
    )
    held = whywait.replay(whywait.make_trace(jobs, NODES, QUOTAS), "fifo", ranges=False).table("allocations")
    jobs = jobs.join(held.select("job_id", start_time="start_s"), "job_id", maintain_order="left")
    return jobs, held.select("job_id", "node", pl.col("gpus").cast(int))


def readings():
    """A day of one node, whose last two GPUs idle."""
    series = [
        {
            "metric": {"__name__": "DCGM_FI_DEV_GPU_UTIL", "Hostname": "n1", "gpu": str(gpu)},
            "values": [[START + 60 * minute, "80" if gpu < 6 else "0"] for minute in range(24 * 60)],
        }
        for gpu in range(8)
    ]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": series}})


def command(line):
    result = CliRunner().invoke(main, ["-w", ".", *line.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def fill(workspace):
    workspace.settings.write_text(SETTINGS)
    Path("objectives.toml").write_text(OBJECTIVES)
    workspace.policies.mkdir()
    (workspace.policies / "mine.toml").write_text(POLICY)
    (jobs, allocations), inbox = history(), workspace.inbox / "lab"
    inbox.mkdir(parents=True)
    NODES.write_csv(inbox / "nodes.csv")
    QUOTAS.write_csv(inbox / "quotas.csv")
    for export in (jobs[:100], jobs[80:]):
        export.write_csv(inbox / "jobs.csv")
        allocations.join(export, "job_id", "semi").write_csv(inbox / "allocations.csv")
        command("refresh")
    Path("dcgm.json").write_text(readings())
    command("utilisation lab dcgm.json")
    command("advise lab")
    command("sweep lab -p fifo -p greedy --vary size=1,2 --target-wait 600 --worth --price 2 --name sizes")
    command("refresh")
    command("ingest lab --from 2024-01-02 --until 2024-01-04 --warm --name days")
    Path("log.swf").write_text(SWF)
    command("ingest log.swf")
    Path("gangs").mkdir()
    for name, text in PAI.items():
        Path("gangs", name).write_text(text)
    command("ingest gangs")


def strip(workspace):
    """Drop what holds this machine's paths or is written again anyway, and the weight of the dated pages."""
    shutil.rmtree(workspace.dagster_home)
    for pattern in ("data/.*", "data/*.duckdb", "reports/*.html", "*.json", "*.prom"):
        for file in workspace.root.glob(pattern):
            file.unlink()
    for page in workspace.dated_reports("lab"):
        page.write_text(f"<!doctype html><html><title>lab, {page.stem}</title></html>\n")
    # Its runs are stale from the start, as they will be under any later engine.
    workspace.manifest.write_text(re.sub(r'"engine": "\w+"', '"engine": "0"', workspace.manifest.read_text()))


def freeze(scratch):
    workspace, archive = Workspace.at(scratch), FOLDER / f"format-{FORMAT}.tar.xz"
    fill(workspace)
    strip(workspace)
    with tarfile.open(archive, "x:xz") as tar:
        for file in sorted(filter(Path.is_file, Path().rglob("*")), key=lambda file: file.name):
            tar.add(file, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))
    views = figures_of(thaw(scratch / "thawed", FORMAT))
    lines = (f"{json.dumps(view)}: {json.dumps(figures)}" for view, figures in views.items())
    (FOLDER / f"format-{FORMAT}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        freeze(Path(folder))
