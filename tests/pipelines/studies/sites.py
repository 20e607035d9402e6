"""Made-up Slurm exports, whose history is a replay under their own configuration."""

import numpy as np

import whywait as library

T0 = 1_700_000_000
HEADER = "JobID|User|Account|Partition|QOS|Submit|Start|End|TimelimitRaw|ReqTRES|AllocTRES|State"
PLAIN = """ClusterName=lab
SchedulerType=sched/backfill
AccountingStorageEnforce=limits
NodeName=n[0-1] CPUs=64 Gres=gpu:a100:8
PartitionName=gpu Nodes=n[0-1] MaxTime=600
"""


def busy_site(
    folder,
    conf=PLAIN,
    qos=None,
    accounts=None,
    load=0.6,
    jobs=120,
    sizes=(1,),
    cpus=4,
    minutes=None,
    seed=0,
    t0=T0,
):
    """Two users of one account share 16 GPUs. `qos` is the rest of a header and its row."""
    folder.mkdir(exist_ok=True)
    (folder / "slurm.conf").write_text(conf)
    if qos:
        (folder / "qos.txt").write_text(f"Name|{qos}\n")
    if accounts:
        (folder / "associations.txt").write_text(f"Account|User|GrpTRES|MaxJobs\n{accounts}\n")
    random = np.random.default_rng(seed)
    gpus, run = random.choice(sizes, jobs), random.integers(600, 3000, jobs)
    submit = t0 + np.cumsum(1 + random.exponential(np.mean(sizes) * 1800 / 16 / load, jobs).astype(int))

    def write(starts):
        rows = []
        for i, start in enumerate(starts):
            tres = f"cpu={cpus * gpus[i]},gres/gpu={gpus[i]},node={-(-gpus[i] // 8)}"
            times = f"{submit[i]}|{start}|{start + run[i]}|{minutes or run[i] // 60 + 2}"
            rows.append(
                f"{i + 1}|{'ann' if i % 4 else 'bob'}|it's|gpu|normal|{times}|{tres}|{tres}|COMPLETED"
            )
        (folder / "sacct.txt").write_text("\n".join([HEADER, *rows, ""]))

    write(submit[-1] + 3000 * np.arange(jobs))
    replay = library.replay(library.load_trace(folder), "site-slurm", ranges=False)
    write(replay.sql("SELECT start_s FROM outcomes ORDER BY job_id::INT")["start_s"])
    return folder
