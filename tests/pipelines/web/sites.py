"""A Slurm site of 16 GPUs, whose waits can be worked out by hand."""

from tests.pipelines.readers.slurm.exports import sacct
from tests.pipelines.readers.slurm.site import CONF, associations, ran, waits

ODD = """<img src=x onerror=console.error(1)>'"$trace&a=../{{7*7}}%20"""
RED, BLUE = {"Account": "red", "User": "ann"}, {"Account": ODD, "User": "bob"}
JOBS = [
    ran(1, 8, 0, 0, 600, "g1", **RED),
    ran(2, 8, 0, 0, 300, "g2", **BLUE),
    ran(3, 8, 100, 300, 900, "g2", **BLUE),  # 200 s for capacity
    ran(4, 4, 200, 600, 700, "g1", **RED),  # 400 s for red's limit of 8 GPUs
    ran(5, 8, 1000, 1000, "Unknown", "g1", State="RUNNING", **RED),
    ran(6, 2, 1000, 1000, "Unknown", "g2", State="RUNNING", **BLUE),
    waits(7, 4, 1100, **RED),  # for that limit again
    ran(8, 1, 1150, 1150, 1200, "g2", **BLUE),
]


def write_export(folder, jobs=JOBS):
    folder.mkdir(parents=True)
    (folder / "sacct.txt").write_text(
        sacct(*(job | {"JobName": "train" if job is JOBS[2] else "job"} for job in jobs))
    )
    (folder / "slurm.conf").write_text(CONF)
    (folder / "associations.txt").write_text(associations({"GrpTRES": "gres/gpu=8"}))
    return folder
