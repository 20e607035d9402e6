"""Objectives, measurements of GPUs, and what those measurements say of a trace's history."""

import polars as pl

from whywait._model.trace import Real, Text, Whole

# Not stored: these rows come from the objectives file whenever the views are made.
OBJECTIVES = pl.Schema(
    {
        "position": Whole,
        "objective": Text,  # its name, unique in a trace
        "measure": Text,  # wait, allocation, measured_utilisation, preemption or fragmentation
        "description": Text,
        "percentile": Real,
        "tenant": Text,  # `*`: each in turn
        "qos": Text,
        "priority": Whole,
        "last_s": Whole,  # the period's length, back from the trace's end; null: the whole trace
        "at_least": Real,
        "at_most": Real,
        "problem": Text,  # why the file cannot be read; such a row has no measure
    }
)

# One GPU's utilisation over an interval. A device's intervals do not overlap.
READINGS = pl.Schema(
    {
        "node": Text,
        "device": Text,  # the GPU's number on the node, a slice of one, or a worker
        "from_s": Whole,
        "until_s": Whole,
        "gpus": Real,  # how much the reading covers: 1 for a whole GPU
        "utilisation": Real,  # 0 to 1
        "label": Text,  # the job or pod that the source says was on it
    }
)

# Readings outlive any one version of their trace. `reading_notes` say where they came from.
READING_TABLES = {"readings": READINGS, "reading_notes": pl.Schema({"subject": Text, "text": Text})}

# A row without a job is time on a shared node; it has a tenant if the jobs there had the same one.
# Idleness can be known of a job (`measured`) where its own utilisation (`rated`) is not.
JOB_USE = pl.Schema(
    {"job_id": Text, "tenant": Text}
    | {f"{part}_gpu_s": Real for part in ("allocated", "measured", "idle", "rated", "busy")}
)

# All readings, of allocated and free GPUs alike.
HOURLY_USE = pl.Schema({"from_s": Whole, "measured_gpu_s": Real, "idle_gpu_s": Real, "busy_gpu_s": Real})

USE_TABLES = {"job_use": JOB_USE, "hourly_use": HOURLY_USE}
