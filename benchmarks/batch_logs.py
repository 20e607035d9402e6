"""Processor time and peak memory of `whywait ingest` on a million records of each batch scheduler's log.

Name those to run; the default is all. It fails if one takes over 20 s or 1.5 GB.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.ingest import measure

RECORDS, BATCH = 1_000_000, 50_000
MOST_S, MOST_GB = 20, 1.5
FIRST_S = 1_735_689_600

_USAGE = "12.000000:0.400000:4668.000000:0:0:0:0:219:0:0:0.000000:8:0:0:0:3:3"
_PBS = (
    "user={user} group={team} project=_pbs_project_default jobname={name} queue=gpu ctime={submit} "
    "qtime={submit} etime={submit} start={start} exec_host={host}/0*4 "
    "exec_vnode=({host}:ncpus=4:ngpus={gpus}) Resource_List.ncpus=4 Resource_List.ngpus={gpus} "
    "Resource_List.nodect=1 Resource_List.place=free Resource_List.select=1:ncpus=4:ngpus={gpus} "
    "Resource_List.walltime=24:00:00 session={id} end={end} Exit_status=0 resources_used.cput=00:10:00 "
    "resources_used.mem=664kb resources_used.ncpus=4 resources_used.walltime=00:10:00 run_count=1"
)
_AD = {
    "ClusterId": "{id}", "ProcId": "0", "GlobalJobId": '"ap#{id}.0#{submit}"', "Owner": '"{user}"',
    "AcctGroup": '"{team}"', "JobBatchName": '"{name}"', "JobUniverse": "5", "JobStatus": "4",
    "LastJobStatus": "2", "QDate": "{submit}", "EnteredCurrentStatus": "{end}", "JobStartDate": "{start}",
    "JobCurrentStartDate": "{start}", "CompletionDate": "{end}", "RemoteWallClockTime": "{length}.0",
    "NumShadowStarts": "1", "LastRemoteHost": '"slot1_1@{host}"', "RequestGPUs": "{gpus}",
    "GPUsProvisioned": "{gpus}", "RequestCpus": "4", "RequestMemory": "8192", "MaxHosts": "1",
}  # fmt: skip
LAYOUTS = {
    "grid-engine": "gpu.q:{host}:lab:{user}:{name}:{id}:sge:0:{submit}:{start}:{end}:0:0:{length}:"
    + _USAGE
    + ":{team}:defaultdepartment:NONE:1:0:0.010988:0.000000:0.000020:-u {user} -l gpu={gpus},h_rt=86400:"
    "0.000000:NONE:3366912.000000:0:0",
    "grid-engine-json": '{{"job_number":{id},"task_number":0,"start_time":{start}000000,'
    '"end_time":{end}000000,"owner":"{user}","group":"{team}","qname":"gpu.q","hostname":"{host}",'
    '"slots":1,"job_name":"{name}","submission_time":{submit}000000,"submit_cmd_line":"qsub job.sh",'
    '"category":"-l gpu={gpus}","failed":0,"exit_status":0,'
    '"usage":{{"rusage":{{"ru_wallclock":{length}}}}}}}',
    "htcondor": "".join(f"{name} = {value}\n" for name, value in _AD.items()),
    "pbs": "{day};E;{id}.head;" + _PBS,
    "lsf": '"JOB_FINISH" "10.1" {end} {id} 1001 33554434 2 {submit} 0 0 {start} "{user}" "gpu" "" "" "" '
    '"login" "work" "" "" "" "{submit}.{id}" 0 2 "{host}" "{host}" 64 86.0 "{name}" "python ""a b.py""" '
    '0.01 0.04 1568 0 -1 0 0 975 3 0 1400 0 -1 0 0 0 28 14 -1 "" "{team}" 0 2 "" "" 0 2048 0 "" "" "" "" 0 '
    '"" 0 "" -1 "/{user}" "" "" "" -1 "" "" 1040 "" {start} "" "" 2 1032 "0" 1033 "0" 0 86400 0 2048 '
    '"select[(ngpus>0) && (type == local)] order[r15s:pg] rusage[ngpus_physical={gpus}.00] " "" -1 "" -1 0 '
    '"" 0 0 "" {length} "work" 0 "" 0.000000 0.00 0.00 0.00 0.00 2 "{host}" "{host}" -1 0 0 0',
    "jobcomp": "JobId={id} UserId={user}(1001) GroupId=lab(100) Name={name} JobState=COMPLETED "
    "Partition=gpu TimeLimit=1440 StartTime={started} EndTime={ended} NodeList={host} NodeCnt=1 ProcCnt=4 "
    "WorkDir=/home/{user} ReservationName= Tres=cpu=4,mem=16G,node=1,billing=4,gres/gpu={gpus} "
    "Account={team} QOS=normal WcKey= Cluster=lab SubmitTime={submitted} EligibleTime={submitted} "
    "DerivedExitCode=0:0 ExitCode=0:0 ",
}


def jobs(first: int, random: np.random.Generator) -> pl.DataFrame:
    ids = np.arange(first, first + BATCH) + 1
    submit = FIRST_S + 30 * ids
    start = submit + (random.random(BATCH) < 0.2) * random.integers(0, 5_000, BATCH)
    length = random.lognormal(7, 1.5, BATCH).clip(1, 86_400).astype(np.int64)
    numbers = {name: random.integers(0, count, BATCH) for name, count in (("user", 800), ("host", 500))}
    columns = {"id": ids, "submit": submit, "start": start, "end": start + length, "length": length}
    clocks = {"submitted": "submit", "started": "start", "ended": "end"}
    return pl.DataFrame(columns | numbers).with_columns(
        *(pl.from_epoch(time).dt.to_string("%FT%T").alias(name) for name, time in clocks.items()),
        day=pl.from_epoch("end").dt.to_string("%m/%d/%Y %T"),
        user=pl.format("user{}", "user"),
        team=pl.format("team{}", pl.col("user") % 40),
        host=pl.format("gpu{}", "host"),
        name=pl.format("train-{}", pl.col("id") % 50_000),
        gpus=random.choice([1, 2, 4], BATCH),
    )


def main() -> None:
    over = []
    for name in sys.argv[1:] or LAYOUTS:
        random = np.random.default_rng(0)
        with tempfile.TemporaryDirectory() as scratch:
            with (log := Path(scratch) / name).open("w") as file:
                for first in range(0, RECORDS, BATCH):
                    lines = jobs(first, random).select(pl.format(LAYOUTS[name]))
                    file.write(lines.to_series().str.join("\n").item() + "\n")
            megabytes = log.stat().st_size / 1e6
            seconds, processor_s, peak = measure("ingest", log, "-w", Path(scratch) / "workspace")
        print(
            f"{name} ({megabytes:.0f} MB): {seconds:.1f} s, {processor_s:.1f} s of processor time, "
            f"peak memory {peak / 1e9:.2f} GB",
            flush=True,
        )
        if min(seconds, processor_s) > MOST_S or peak > MOST_GB * 1e9:
            over.append(name)
    if over:
        raise SystemExit(f"Over the limit of {MOST_S} s or {MOST_GB} GB: {', '.join(over)}.")


if __name__ == "__main__":
    main()
