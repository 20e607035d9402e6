"""A small valid source in each format, using as much of its reader as it can."""

import bz2
import gzip
import io
import json
import lzma

import polars as pl
import yaml

from tests.pipelines.policies.sites import GPU, config_map, manifest
from tests.pipelines.readers.batch.logs import SOURCES
from tests.pipelines.readers.kubernetes import dumps
from tests.pipelines.readers.packing import as_tar, as_zip
from tests.pipelines.readers.slurm.exports import SINFO, T0, job, pending, sacct
from tests.pipelines.readers.workbooks import workbook
from whywait._systems.policies import load_policy

JOBS = """\
job_id,submit_time,eligible_time,start_time,end_time,duration,time_limit,gpus,cpus,memory_gb,nodes,tenant,\
user,qos,pool,gpu_type,gpu_memory_gb,priority,exclusive,state,model
a,0,5,10,110,100,200,8,16,64,2,red,ann,high,p,A100,40,2,no,done,bert
b,5,,120,,00:01:30,1-00:00:00,0.5,1,4,,blue,bob,,p|q,,,-1,,done,
c,7,,,50,,,16,,,,red,ann,,,A100|T4,,,yes,cancelled,
d,9,,130,,,,2,,,,blue,,,,,,,,,
"""
NODES = """\
node,gpus,pool,rack,gpu_type,gpu_memory_gb,cpus,memory_gb,from_time,until_time
m,8,p,s/l/1,A100,80,64,512,,
n,8,p|q,s/l/2,A100,80,64,512,,150
n,4,q,s/k,T4,16,,,160,
"""
QUOTAS = """\
tenant,user,qos,gpu_type,parent,gpus,ceiling,lendable,weight,cpus,memory_gb,from_time
red,,,,all,8,16,4,2,64,,0
red,,,,all,16,,,,,,100
blue,bob,,A100,,2,,,,,100,
all,,,,,16,,,,,,
"""
ALLOCATIONS = "job_id,node,gpus,start_time,end_time\na,m,4,10,50\na,n,4,10,50\na,m,8,60,120\nb,n,0.5,,\n"
DATED = """\
Job ID;Submit Time;Start Time;End Time;GPUs;Memory GB
1;14.03.2026 13:30;14/3/2026 1:35 PM;2026-03-14T15:00:00+01:00;0,5;1.024,5
2;Sat, 14 Mar 2026 13:31:00;2026-03-14 13:40:00;2026-03-14 14:00:00 UTC;4;"8"
"""
LATER = "job_id,submit_time,start_time,duration,gpus\nd,9,130,40,2\ne,200,,10,1\n"

WIDE = "billing=8,cpu=8,gres/gpu:a100=16,gres/gpu=16,mem=1.5T,node=2"
SHARD = "cpu=1,gres/shard=2,mem=500M,node=1"
MORE = {"Cluster": "lab", "Elapsed": "00:01:40", "Suspended": "00:00:00", "Timelimit": "Partition_Limit"}
SACCT = sacct(
    job("1", 2, State="PREEMPTED", JobName="a|b", **MORE),
    job("1", 2, Submit=110, Eligible=120, Start=130, End=230, **MORE),
    job("1.batch", **MORE),
    job("2+0", **MORE),
    job("2+1", ReqTRES=WIDE, AllocTRES=WIDE, NodeList="g[2-3]", Start=10, **MORE),
    job("3_1", ReqTRES=SHARD, AllocTRES=SHARD, State="RUNNING", End="Unknown", **MORE),
    pending("3_[2-4,7%2]", Partition="gpu,cpu", **MORE),
)
OLD_SACCT = """\
JobID,JobName,User,Account,State,Submit,Start,ElapsedRaw,TimelimitRaw,ReqGRES,AllocGRES,NNodes,NCPUS,ReqMem,NodeList
1,"a,b",ann,red,COMPLETED,2026-10-25T01:50:00,2026-10-25T01:55:00,60,30,gpu:k80:2,gpu:4,2,8,4Gn,"g[1,2]"
2,c,bob,red,CANCELLED by 7,2026-10-25T01:50:00,2026-10-25T01:59:00,0,UNLIMITED,gpu,,1,1,500Mc,None assigned
"""
XDMOD = (
    "1|1|lab|gpu|normal|red|g|1|ann|7|2026-01-01T00:00:00|2026-01-01T00:00:00|2026-01-01T00:01:00|"
    "2026-01-01T00:02:00|00:01:00|0:0|COMPLETED|1|4|4|8G|cpu=4,gres/gpu=1,node=1|cpu=4,gres/gpu=1,node=1|"
    "01:00:00|g1|train\n"
)
SCONTROL = """\
NodeName=g1 CoresPerSocket=16
   CPUAlloc=0 CPUEfctv=62 CPUTot=64
   Gres=gpu:a100:8(S:0-1),shard:a100:32
   RealMemory=512000 MemSpecLimit=2000
   State=MIXED+DRAIN
   Partitions=gpu,cpu
"""
ASSOCIATIONS = """\
Cluster|Account|ParentName|User|Partition|Share|GrpTRES|GrpJobs|MaxJobs|GrpWall
lab|root||||1|gres/gpu=64|||
lab|red|root|||2|cpu=64,gres/gpu=24,gres/gpu:a100=20|9||1-00:00:00
lab|red||ann||parent|mem=2T,node=3||5|
"""
QOS = """\
Name|Priority|GrpTRES|GrpJobs|MaxTRESPU|MaxJobsPU|MaxTRESPA
normal|10|gres/gpu=32|8|gres/gpu=20|4|cpu=99
"""
EVENTS = f"Cluster|NodeName|TimeStart|TimeEnd|State|Reason\nlab|g[1-2]|{T0 + 300}|{T0 + 400}|DOWN*|a|b\n"
CONF = """\
ClusterName=lab
Include more.conf
SchedulerType=sched/backfill
SchedulerParameters=bf_interval=30,bf_window=1440,bf_resolution=60,bf_max_job_test=100,defer
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory,CR_LLN
AccountingStorageEnforce=limits,qos
PriorityType=priority/multifactor
PriorityWeightAge=1000 PriorityWeightFairshare=5000 # a comment
PriorityWeightTRES=CPU=1,GRES/gpu=200
PriorityDecayHalfLife=7-0
PriorityMaxAge=14-00:00:00
PriorityFlags=NO_FAIR_TREE,MAX_TRES
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PreemptExemptTime=5:00
PartitionName=gpu Nodes=big MaxTime=2-0 DefaultTime=60 PriorityTier=2 \\
  TRESBillingWeights="CPU=1.0,Mem=0.25G,GRES/gpu=2"
PartitionName=cpu Nodes=ALL GraceTime=30 OverSubscribe=EXCLUSIVE LLN=YES
"""
MORE_CONF = """\
NodeName=DEFAULT Sockets=2 CoresPerSocket=16 RealMemory=2000000 Features=fast
NodeName=g[1-3] Gres=gpu:a100:8 Weight=2
NodeSet=big Feature=fast Nodes=g1
"""


def json_job(job_id, **more):
    def number(value):
        return {"set": True, "infinite": False, "number": value}

    tres = [{"type": "gres", "name": "gpu", "count": 2}, {"type": "node", "name": "", "count": 1}]
    times = {"submission": T0, "eligible": T0, "start": T0 + 5, "end": T0 + 50, "elapsed": 45}
    return {
        "job_id": job_id,
        "name": "train",
        "user": "ann",
        "account": "red",
        "state": {"current": ["COMPLETED"]},
        "time": times | {"limit": number(60)},
        "allocation_nodes": 1,
        "nodes": "g1",
        "tres": {"requested": tres, "allocated": tres},
    } | more


SACCT_JSON = [
    json_job(1, reservation={"name": "r"}, het={"job_id": 1, "job_offset": 0}),
    json_job(2, array={"job_id": 2, "task": "0x1C", "limits": {"max": {"running": {"tasks": 2}}}}),
]
SWF = """\
; MaxProcs: 16
; MaxRecords: 4
1 0 5 100 8 -1 -1 8 200 -1 1 1 1 -1 1 -1 -1 -1
2 3 0 40 4 -1 -1 4 60 -1 2 2 1 -1 1 -1 1 10
2 3 50 30 4 -1 -1 4 60 -1 3 2 1 -1 1 -1 -1 -1
3 9 20 -1 -1 -1 -1 2 60 -1 5 2 1 -1 1 -1 -1 -1
"""


def philly_job(job_id, *spans):
    def at(minute):
        return "None" if minute is None else f"2017-11-05 01:{minute:02}:00"

    detail = [{"ip": "m1", "gpus": ["gpu0", "gpu1"]}]
    attempts = [{"start_time": at(start), "end_time": at(end), "detail": detail} for start, end in spans]
    return {"jobid": job_id, "vc": "v", "user": "u", "submitted_time": at(0), "attempts": attempts}


PHILLY = [philly_job("a", (1, 5), (50, 3)), philly_job("b", (None, 7), (8, None)), philly_job("c", (20, 30))]
HELIOS = """\
job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,duration,queue
1,u,vcA,16,8,2,COMPLETED,2020-04-01 00:00:00,2020-04-01 00:00:10,2020-04-01 00:01:50,100,10
2,u,vcB,0,1,1,CANCELLED,2020-04-02 00:00:00,,,0,5
"""
ACME = """\
job_id,user,node_num,gpu_num,cpu_num,type,state,submit_time,start_time,end_time,fail_time,duration,gpu_time
1,u,2,16,8,Eval,COMPLETED,2023-03-01 00:00:00+08:00,2023-03-01 00:01:00+08:00,2023-03-01 00:02:00+08:00,,60,1
2,u,1,1,8,Eval,FAILED,2023-03-01 00:00:05+08:00,2023-03-01 00:01:00+08:00,,2023-03-01 00:03:00+08:00,120,1
"""
OPENB = """\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time
p1,4000,8192,1,460,T4|V100,LS,Running,0,100,10
p2,8000,8192,2,1000,,BE,Pending,5,50,
"""
PAI = {
    "pai_job_table.csv": "g,i1,u,Terminated,1000.0,5000.0\nh,i2,u,Failed,2000.0,\nq,i3,u,Waiting,3000.0,\n",
    "pai_task_table.csv": "g,ps,1.0,Terminated,1000.0,5000.0,600.0,29.5,,\n"
    "g,worker,2.0,Terminated,1000.0,5000.0,400.0,10.0,50.0,T4\n"
    "h,worker,1.0,Failed,2000.0,,,,200.0,T4\nq,worker,1.0,Waiting,,,100.0,1.0,100.0,\n",
    "pai_instance_table.csv": "g,ps,n,w0,i1,Terminated,1060.0,4990.0,c\n"
    "g,worker,n,w1,i1,Terminated,1070.0,4900.0,t\nh,worker,n,w2,i2,Failed,2005.0,2105.0,t\n",
    "pai_group_tag_table.csv": "i2,u,T4,g1,bert\n",
    "pai_machine_spec.csv": "c,CPU,96,512,0\nt,T4,96,512,4\n",
}


def kubernetes():
    kueue, labels = dumps.Kueue(), {dumps.PRODUCT: "A100", "rack": "r1"}
    term = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["r1"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    choosy = dumps.pod_spec(1, affinity={"nodeAffinity": required}, activeDeadlineSeconds=600)
    site = [
        dumps.node("n1", labels=labels),
        dumps.node("n2", 4, unschedulable=True),
        kueue.flavor("default", {"rack": "r1"}),
        kueue.topology("rack"),
        kueue.cohort("all", default=4),
        *kueue.queue("a", (8, 2, 4), "all"),
    ]
    first = [*site, *kueue.ran("x", 4, "n1", 10), dumps.pod("lone", on="n1", spec=choosy)]
    second = [site[0], *kueue.ran("x", 4, "n1", 10, 90), kueue.readmitted("y", 40, 95, 20, gpus=2, count=2)]
    return {
        "20260301T000100Z.json": json.dumps(dumps.listing(first)),
        "20260301T000200Z.json": json.dumps(dumps.listing(second)),
    }


def parquet():
    buffer = io.BytesIO()
    pl.read_csv(JOBS.encode()).write_parquet(buffer, compression="uncompressed")
    return buffer.getvalue()


TRACES = {
    "table": {"jobs.csv": JOBS, "nodes.csv": NODES, "quotas.csv": QUOTAS, "allocations.csv": ALLOCATIONS},
    "table-alone": {"jobs.csv": JOBS},
    "table-dated": {"jobs.csv": DATED},
    "table-overlapping": {"jobs-1.csv": JOBS, "jobs-2.csv": LATER, "allocations.csv": ALLOCATIONS},
    "workbook": {"jobs.xlsx": workbook({"a": [line.split(",") for line in LATER.splitlines()]})},
    "parquet": {"jobs.parquet": parquet()},
    "tar": {"a.tar": as_tar({"\u00e9/jobs.csv.gz": gzip.compress(LATER.encode(), mtime=0)}, "w")[:2560]},
    "zip": {"a.zip": as_zip({"jobs.csv": LATER.encode()})},
    "compressed": {"1.csv.bz2": bz2.compress(LATER.encode()), "2.csv.xz": lzma.compress(LATER.encode())},
    "sacct": {"sacct": SACCT},
    "sacct-old": {"sacct": OLD_SACCT},
    "sacct-headerless": {"sacct": XDMOD * 2},
    "sacct-json": {"sacct.json": json.dumps({"jobs": SACCT_JSON})},
    "sacct-overlapping": {"1": SACCT, "2": sacct(job("3_1"), job("3_2"), pending("9", Submit=500))},
    "slurm-nodes": {"sacct": SACCT, "sinfo": SINFO, "scontrol": SCONTROL, "events": EVENTS},
    "slurm-limits": {"sacct": sacct(job("1")), "associations": ASSOCIATIONS, "qos": QOS},
    "slurm-conf": {"sacct": sacct(job("1", **MORE)), "slurm.conf": CONF, "more.conf": MORE_CONF},
    **SOURCES,
    "swf": {"log.swf": SWF},
    "philly": {
        "cluster_job_log.json": json.dumps(PHILLY),
        "cluster_machine_list": "machineId,number of GPUs,single GPU mem\nm1,8, 24GB\n",
    },
    "helios": {
        "cluster_log.csv": HELIOS,
        "cluster_gpu_number.csv": "date,vcA,vcB,total\n2020-04-01,16,8,24\n2020-04-02,8,24,32\n",
    },
    "pai": PAI,
    "openb": {"pods.csv": OPENB, "machines.csv": "sn,cpu_milli,memory_mib,gpu,model\nn,64000,262144,2,T4\n"},
    "acme": {"trace_kalos.csv": ACME},
    "kubernetes": kubernetes(),
    "kubernetes-yaml": {"dump.yaml": yaml.safe_dump(dumps.listing(dumps.Kueue().ran("x", 4, "n1", 10, 90)))},
}


def manifests(*objects):
    return {"site.yaml": yaml.safe_dump(dumps.listing(objects))}


def kueue_site():
    kueue = dumps.Kueue()
    queue = kueue.cluster_queue("red", "all", "2", cpu=64, a100=(8, 2, 4), t4=4)
    queue["spec"]["preemption"] = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    ready = {"timeout": "5m", "requeuingStrategy": {"backoffBaseSeconds": 30}}
    settings = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "fairSharing": {}}
    flavors = (kueue.flavor(name, {dumps.PRODUCT: name.upper()}) for name in ("a100", "t4"))
    return manifests(
        queue, kueue.cohort("all", "top", t4=2), *flavors, settings | {"waitForPodsReady": ready}
    )


def volcano_site():
    def queue(name, **spec):
        return manifest("scheduling.volcano.sh/v1beta1", "Queue", name, **spec)

    plugins = [
        {"name": "capacity", "enableHierarchy": True},
        {"name": "binpack", "arguments": {"binpack.resources": GPU, "binpack.weight": 2}},
        {"name": "sla", "arguments": {"sla-waiting-time": "1h30m"}},
        {"name": "priority"},
    ]
    conf = {"actions": "allocate, reclaim, preempt", "tiers": [{"plugins": plugins}]}
    red = queue("red", parent="all", deserved={GPU: 4}, guarantee={"resource": {GPU: 2}}, reclaimable=True)
    return manifests(queue("all", capability={GPU: 16, "memory": "1Ti"}), red) | {
        "conf.yaml": yaml.safe_dump(conf)
    }


def kai_site():
    def queue(name, **spec):
        resources = {"gpu": {"quota": 4, "overQuotaWeight": 1, "limit": -1}, "cpu": {"limit": 64000}}
        return manifest("scheduling.run.ai/v2", "Queue", name, resources=resources, **spec)

    shard = manifest("kai.scheduler/v1", "SchedulingShard", "s", placementStrategy={"gpu": "spread"})
    return manifests(queue("all"), queue("red", parentQueue="all"), shard)


OWN_POLICY = """\
base = "borrow"
summary = "Ours."
[order]
by = "multifactor"
tiers = "first"
pool_tiers = {p = 2}
multifactor = {age = 1.0, pools = {p = 1.0}}
[preemption]
when = ["priority"]
protected_from = 3
[[sharing.quotas]]
tenant = "red"
parent = "all"
gpus = 8
from_s = 0
until_s = 100
"""
POLICIES = {
    "toml": {"own.toml": OWN_POLICY},
    "toml-whole": {"own.toml": load_policy("fifo").to_toml()},
    "slurm": {"slurm.conf": CONF, "more.conf": MORE_CONF},
    "kueue": kueue_site(),
    "volcano": volcano_site(),
    "volcano-configmap": manifests(config_map("conf", {"actions": "allocate", "tiers": []})),
    "kai": kai_site(),
}
