"""Made-up records in the layouts of the batch schedulers. Times are seconds after T0."""

import json
from datetime import UTC, datetime

T0 = 1_740_787_200  # 2025-03-01


def at(second):
    return 0 if second is None else T0 + second


def clock(second, form="%a %b %e %H:%M:%S %Y"):
    return datetime.fromtimestamp(T0 + second, UTC).strftime(form)


def times(trace):
    """Each job's attempts, as when they became eligible, started and ended."""
    found = {}
    for job_id, *moments in trace.attempts.select("job_id", "eligible_s", "start_s", "end_s").iter_rows():
        found.setdefault(job_id, []).append(tuple(moment and moment - T0 for moment in moments))
    return found


def column(trace, *names):
    rows = trace.jobs.select("job_id", *names).iter_rows()
    return {job_id: values[0] if len(values) == 1 else tuple(values) for job_id, *values in rows}


def placed(trace):
    return trace.placements.select("job_id", "node", "gpus").rows()


def limits(trace):
    names = ("user", "tenant", "qos", "parent", "gpus", "cpus", "memory_gb", "jobs")
    rows = trace.quotas.select(names).iter_rows(named=True)
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def grid(number, submit=0, start=10, end=110, asks="-l gpu=1", scale=1, more="", **fields):
    given = {"queue": "gpu.q", "host": "g1", "user": "ann", "project": "red", "pe": "NONE", "slots": 1}
    given |= {"task": 0, "failed": 0, "part": "NONE"} | fields
    moments = ":".join(str(at(second) * scale) for second in (submit, start, end))
    return (
        "{queue}:{host}:lab:{user}:train:{0}:sge:0:{1}:{failed}:0:100:{2}{project}:defaultdepartment:{pe}:"
        "{slots}:{task}:1.000000:0.000000:0.000000:{3}:0.000000:{part}:0.000000:0:0{4}\n"
    ).format(number, moments, "0:" * 17, asks, more, **given)


def grid_json(number, submit=0, start=10, end=110, **more):
    moments = {"submission_time": at(submit), "start_time": at(start), "end_time": at(end)}
    record = {"job_number": number, "task_number": 0, "owner": "ann", "group": "lab", "project": "red"}
    record |= {"qname": "gpu.q", "hostname": "g1", "slots": 1, "job_name": "train", "category": "-l gpu=1"}
    record |= {name: second * 10**6 + 7 for name, second in moments.items()} | {"failed": 0, "exit_status": 0}
    return json.dumps(record | more | {"usage": {"rusage": {"ru_wallclock": 1}}}) + "\n"


def qacct(number, submit=0, start=10, end=110):
    values = {"qname": "gpu.q", "hostname": "g1", "group": "lab", "owner": "ann", "project": "red"}
    values |= {"jobname": "train", "jobnumber": number, "taskid": "undefined", "qsub_time": clock(submit)}
    values |= {"start_time": clock(start), "end_time": clock(end), "granted_pe": "NONE", "slots": 1}
    values |= {"failed": 0, "exit_status": 0, "category": "-l gpu=1"}
    return "=" * 62 + "\n" + "".join(f"{name:<13}{value!s:<20}\n" for name, value in values.items())


def qstat_xml(*jobs):
    """Each is a number, a state, and when it started or else was submitted."""

    def element(number, state, second):
        tag, queue = ("JAT_start_time", "gpu.q@g1") if state == "r" else ("JB_submission_time", "")
        return (
            f"<job_list><JB_job_number>{number}</JB_job_number><JB_name>n</JB_name><JB_owner>ann</JB_owner>\n"
            f"<JB_project>red</JB_project><state>{state}</state><{tag}>{clock(second, '%FT%T')}</{tag}>\n"
            f"<queue_name>{queue}</queue_name><slots>1</slots><full_job_name>n</full_job_name>\n"
            '<hard_request name="gpu">1</hard_request></job_list>\n'
        )

    return f"<?xml version='1.0'?>\n<job_info>\n{''.join(element(*job) for job in jobs)}</job_info>\n"


GRID_HOSTS = """\
hostname              g1.example.org
load_scaling          NONE
complex_values        gpu=4(0 1 2 3),slots=16, \\
                      mem_free=64G,model=a100
load_values           arch=lx-amd64,mem_free=1G
hostname              g2.example.org
load_scaling          NONE
complex_values        gpu=4,slots=16,mem_free=64G,model=v100
"""
QHOST = """\
HOSTNAME                ARCH         NCPU NSOC NCOR NTHR  LOAD  MEMTOT  MEMUSE  SWAPTO  SWAPUS
----------------------------------------------------------------------------------------------
global                  -               -    -    -    -     -       -       -       -       -
g1                      lx-amd64       32    2   16   32  1.00   64.0G    4.0G     0.0     0.0
   hc:gpu=3.000000
   gpu.q                BIP   0/1/12
"""
COMPLEXES = (
    "#name  shortcut  type  relop requestable consumable default urgency\ngpu  g  INT  <=  YES  {}  0  0\n"
)
QUOTA_SETS = """\
{
   name         people
   enabled      TRUE
   limit        users ann to gpu=8
   limit        name rest users {*} to gpu=2
}
{
   name         teams
   enabled      TRUE
   limit        projects red queues gpu.q to gpu=6,slots=40,h_vmem=9G
   limit        hosts {*} to gpu=4
}
{
   name         off
   enabled      FALSE
   limit        users {*} to gpu=1
}
"""


def ad(number, submit=0, start=10, end=110, **more):
    values = {"ClusterId": number, "ProcId": 0, "Owner": "ann", "AcctGroup": "Red", "JobUniverse": 5}
    values |= {"JobStatus": 4, "LastJobStatus": 2, "QDate": at(submit), "EnteredCurrentStatus": at(end)}
    values |= {"RequestGPUs": 1, "RequestCpus": 2, "RequestMemory": 4096, "CompletionDate": at(end)}
    if start is not None:
        values |= {"JobStartDate": at(start), "JobCurrentStartDate": at(start), "NumShadowStarts": 1}
        values |= {"LastRemoteHost": "slot1_3@g1", "RemoteWallClockTime": float((end or start) - start)}
    return values | more


def queued(number, submit, since, status=1, **more):
    state = {"JobStatus": status, "LastJobStatus": 0, "EnteredCurrentStatus": at(since)}
    return ad(number, submit, since if status == 2 else None, None, **state | {"ServerTime": at(500)} | more)


def slot(name, kind="Partitionable", gpus=4):
    size = {"TotalSlotGPUs": gpus, "TotalSlotCpus": 4 * gpus, "TotalSlotMemory": 8192 * gpus}
    return {"Name": name, "SlotType": kind, "GPUs": 0, "GPUs_DeviceName": "NVIDIA A100"} | size


def long(*ads):
    return "".join("".join(f"{k} = {json.dumps(v)}\n" for k, v in each.items()) + "\n" for each in ads)


GROUPS = """\
SLOT_WEIGHT = GPUs
NEGOTIATOR_INTERVAL = 20
GROUP_NAMES = Red, red.lab, blue
GROUP_QUOTA_Red = 6
GROUP_QUOTA_DYNAMIC_red.lab = 0.5
GROUP_QUOTA_blue = 2
GROUP_ACCEPT_SURPLUS_blue = True
"""


def pbs(kind, number, submit=0, start=10, end=110, asks="select=1:ncpus=4:ngpus=1", **more):
    now = {"Q": submit, "S": start}.get(kind, end)
    values = {"user": "ann", "group": "lab", "project": "_pbs_project_default", "jobname": "train"}
    values |= {"queue": "gpu", "ctime": at(submit), "qtime": at(submit), "etime": at(submit)}
    if kind != "Q":
        values |= {"start": at(start), "exec_host": "g1/0*4"}
    if kind in "ER":
        values |= {"end": at(end), "Exit_status": 0}
    pairs = [*(f"{k}={v}" for k, v in (values | more).items()), *(f"Resource_List.{a}" for a in asks.split())]
    text = "requestor=ann@login" if kind == "D" else " ".join(pairs)
    return f"{clock(now - 5 * 3600, '%m/%d/%Y %T')};{kind};{number}.head;{text}\n"


def pbs_json(key, entries, now=500):
    head = {"timestamp": at(now), "pbs_version": "23.06", "pbs_server": "head"}
    return json.dumps(head | {key: entries}, indent=4) + "\n"


def pbs_job(state, submit, **more):
    job = {"Job_Name": "train", "Job_Owner": "ann@login", "job_state": state, "queue": "gpu", "egroup": "lab"}
    job |= {"ctime": clock(submit), "Resource_List": {"ngpus": 2, "select": "1:ngpus=2"}}
    return job | {name: clock(value) if "time" in name.lower() else value for name, value in more.items()}


PBSNODES = """\
g1[0]
     Mom = g1.example.org
     ntype = PBS
     queue = gpu
     resources_available.host = g1
     resources_available.mem = 32gb
     resources_available.model = a100
     resources_available.ncpus = 8
     resources_available.ngpus = 2

g1[1]
     Mom = g1.example.org
     resources_available.host = g1
     resources_available.mem = 32gb
     resources_available.ncpus = 8
     resources_available.ngpus = 2

g2
     state = free
     np = 12
     properties = fast,big
     ntype = cluster
     status = rectime=1,physmem=16777216kb,ncpus=12
     gpus = 3
"""
QMGR = """\
create queue gpu
set queue gpu Priority = 50
set queue gpu max_run = [u:PBS_GENERIC=3]
set server max_run_res.ngpus = [u:PBS_GENERIC=2]
set server max_run_res.ngpus += "[u:ann=8]"
set server max_run_res.ngpus += [g:lab=9]
set server max_run_res_soft.ngpus = [u:PBS_GENERIC=1]
"""


def lsf(number, submit=0, start=10, end=110, hosts=("g1",), gpus="1.00", span="", **more):
    given = {
        "tasks": len(hosts),
        "begin": 0,
        "after": "",
        "index": 0,
        "ineligible": -1,
        "name": "train",
    } | more
    listed = " ".join([str(len(hosts)), *(f'"{host}"' for host in hosts)])
    return (
        '"JOB_FINISH" "10.1" {0} {1} 1001 2 {tasks} {2} {begin} 0 {3} "ann" "gpu" "" "{after}" "" '
        '"login" "w d" "" "" "" "1.1" 1 "g1" {4} 64 1.0 "{name}" "echo ""a b"" 1 2 3 ""select[" {5}'
        '"" "red" 0 1 "" "" {index} 9 0 "" "" "" "" 0 "" 0 "" -1 "" "" "" "" -1 "" "" 16 '
        '"" 0 "" "" 1 1032 "0" 0 3600 0 9 '
        '"select[ngpus>0] order[r15s:pg] rusage[mem=9.00:'
        'ngpus_physical={6}] {7}" "" -1 "" -1 0 "" '
        '0 0 "" 100 "" 0 "" 0.000000 0.00 0.00 0.00 0.00 {4} {ineligible} 0 0 0\n'
    ).format(at(end), number, at(submit), at(start), listed, "0 " * 19, gpus, span, **given)


def bjobs(*jobs):
    """Each is a number, a state, and when it was submitted and started."""
    records = [
        {
            "JOBID": str(number),
            "JOBINDEX": "0",
            "STAT": state,
            "USER": "ann",
            "QUEUE": "gpu",
            "PROJ_NAME": "red",
        }
        | {"SUBMIT_TIME": clock(submit, "%b %e %H:%M"), "START_TIME": clock(start, "%b %e %H:%M")}
        | {"EXEC_HOST": "2*g1:g2" * (state == "RUN"), "MIN_REQ_PROC": "3", "RUNTIMELIMIT": "60.0/g1"}
        | {"FINISH_TIME": "Mar  1 09:00 L", "COMBINED_RESREQ": "rusage[ngpus_physical=2.00]"}
        for number, state, submit, start in jobs
    ]
    return json.dumps({"COMMAND": "bjobs", "JOBS": len(records), "RECORDS": records}, indent=2) + "\n"


BHOSTS = """\
HOST_NAME          STATUS       JL/U    MAX  NJOBS    RUN  SSUSP  USUSP    RSV
g1                 ok              -     16      0      0      0      0      0
g2                 closed_Full     -      8      8      8      0      0      0
"""
LSHOSTS_GPU = """\
HOST_NAME   gpu_id       gpu_model   gpu_driver   gpu_factor      numa_id
g1               0      NVIDIAA100       535.10          8.0            0
                 1      NVIDIAA100       535.10          8.0            1
"""


def jobcomp(number, submit=0, start=10, end=110, state="COMPLETED", name="train", nodes="g1", more=""):
    submitted, started, ended = (clock(second, "%FT%T") for second in (submit, start, end))
    return (
        f"JobId={number} UserId=ann(1001) GroupId=lab(100) Name={name} JobState={state} Partition=gpu "
        f"TimeLimit=60 StartTime={started} EndTime={ended} NodeList={nodes} NodeCnt=1 ProcCnt=4 "
        "WorkDir=/home/a b ReservationName= Tres=cpu=4,mem=16G,node=1,billing=4,gres/gpu=1 Account=red "
        f"QOS=normal WcKey= Cluster=lab SubmitTime={submitted} EligibleTime={submitted} {more}"
        "DerivedExitCode=0:0 ExitCode=0:0 \n"
    )


# A job on one GPU of g1, given its number and its three times.
LOGS = {
    "grid-engine": grid,
    "grid-engine-json": grid_json,
    "grid-engine-qacct": qacct,
    "htcondor": lambda *job: long(ad(*job)),
    "htcondor-json": lambda *job: json.dumps(ad(*job)) + "\n",
    "pbs": lambda *job: pbs("E", *job),
    "lsf": lsf,
    "slurm": jobcomp,
}

SOURCES = {
    "grid-engine": {
        "accounting": grid(1)
        + grid(2, asks="-q a,b -l gpu=1,h_rt=1:00:00 -pe smp 2", pe="smp", slots=2, task=3)
        + grid(3, 5, 200, 300, failed=25),
        "qstat.xml": qstat_xml((4, "r", 200), (5, "hqw", 210)),
        "hosts": GRID_HOSTS,
        "quotas": QUOTA_SETS,
        "complexes": COMPLEXES.format("YES"),
    },
    "grid-engine-others": {
        "qacct": qacct(1) + qacct(2, 0, 400, 450),
        "accounting.jsonl": grid_json(3, submit_cmd_line="qsub -hold_jid 1 x"),
        "qhost": QHOST,
    },
    "htcondor": {
        "history": long(
            ad(1),
            ad(2, 0, 200, 300, JobStartDate=at(20), NumShadowStarts=2, RemoteWallClockTime=130, NumHolds=1),
        ),
        "queue.json": json.dumps([queued(3, 50, 60, 2), queued(4, 50, 70, 5)]),
        "slots": long(slot("slot1@g1")),
        "config": GROUPS,
        "events": "000 (002.000.000) 03/01 01:00:00 Job submitted\n...\n"
        "013 (002.000.000) 03/01 01:02:30 Job was released.\n",
    },
    "pbs": {
        "20250301": "".join(pbs(kind, 1) for kind in "QSE")
        + pbs("R", "2[1]", asks="nodes=2:ppn=4:gpus=1")
        + pbs("Q", 3)
        + pbs("D", 3),
        "qstat.json": pbs_json(
            "Jobs", {"4.head": pbs_job("R", 20, stime=30, exec_host="g1/0"), "5.head": pbs_job("H", 40)}
        ),
        "nodes": PBSNODES,
        "server": QMGR,
    },
    "lsf": {
        "lsb.acct": lsf(1) + lsf(2, 0, 300, 400, ("2*g1", "g2"), "1.00/task", after="done(1)"),
        "bjobs.json": bjobs((3, "RUN", 60, 120), (4, "PEND", 120, 900)),
        "bhosts": BHOSTS,
        "lshosts": LSHOSTS_GPU,
    },
    "jobcomp": {
        "jobcomp.log": jobcomp(1, state="PENDING")
        + jobcomp(1, 110, 300, 400)
        + jobcomp(3, more="ArrayJobId=2 ArrayTaskId=1 ")
    },
}
