"""The parts that research schedulers add: a model of job speed, and an allocator."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from whywait_replay.policy.base import Amount, Count, Part, Period, Seconds

Multiple = Annotated[float, Field(ge=1e-3, le=1e3)]
Slower = Annotated[float, Field(ge=1, le=1e3)]
Samples = Annotated[float, Field(ge=1e-3, le=1e12)]


class GpuType(Part):
    """Multiples of each part of a model's step time."""

    fixed: Multiple = 1
    sample: Multiple = 1
    node_sync: Multiple = 1
    network_sync: Multiple = 1


class Model(Part):
    """How long a training step takes, and how much it achieves."""

    sample_s: Annotated[float, Field(ge=1e-9, le=1e6)]
    fixed_s: Amount = 0
    node_sync_s: tuple[Amount, Amount] = (0, 0)  # on two GPUs, and for each further GPU
    network_sync_s: tuple[Amount, Amount, Amount] = (0, 0, 0)  # the same, and for each node beyond two
    overlap: Annotated[float, Field(ge=1, le=10)] = 1  # 1: computing and syncing take turns
    gpu_batch: tuple[Count, Count] = (1, 1)  # least and most samples on one GPU at once
    total_batch: tuple[Count, Count] | None = None  # the range in which it may adapt
    noise: tuple[Samples, ...] = ()  # gradient noise scale, in equal stages of training
    most_gpus: Annotated[int, Field(gt=0, le=4096)] = 64
    gpu_types: dict[str, GpuType] = Field({})

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if any(least > most for least, most in (self.gpu_batch, self.total_batch or (1, 1))):
            raise ValueError("a range of batch sizes should be [least, most]")
        if bool(self.noise) != bool(self.total_batch):
            raise ValueError("noise and total_batch should be given together")
        return self


class Speed(Part):
    mode: Literal["recorded", "model"] = Field(
        "recorded", description="Jobs take their recorded time, or a time that depends on where they run."
    )
    recorded_on: str | None = Field(
        None, description="The GPU type on which a job takes its recorded time; unset: its commonest."
    )
    leaf_sync: Slower = Field(1, description="Time to sync across leaves, as a multiple of that in one.")
    spine_sync: Slower = Field(1, description="The same across spines.")
    models: dict[str, Model] = Field({}, description="Your own models, beside or in place of ours.")


class Allocation(Part):
    allocator: Literal["none", "themis", "gavel", "pollux", "function"] = Field(
        "none", description="What decides each round's GPUs, in place of the queue."
    )
    function: str | None = Field(None, description="The user's own allocator, as `file.py:name`.")
    elastic: bool = Field(False, description="A job may get another number of GPUs than it asked for.")
    lease_s: Period = Field(600, description="Themis: how long a grant lasts.")
    fairness: Annotated[float, Field(ge=0, le=1)] = Field(
        0.8, description="Themis: the share of jobs, the best served, that is kept out of an auction."
    )
    objective: Literal["fairness", "fifo", "makespan"] = Field("fairness", description="Gavel: its aim.")
    type_aware: bool = Field(True, description="Gavel: whether it knows each job's speed on each GPU type.")
    solve_every_s: Seconds = Field(0, description="Gavel: the least time between two new allocations.")
    power: Annotated[float, Field(ge=-10, le=1)] = Field(
        -1, description="Pollux: the exponent of the mean of speed-ups; lower is fairer."
    )

    @property
    def oracle(self) -> bool:
        """Whether it reads how much work a job has left."""
        return self.allocator == "themis" or (self.allocator == "gavel" and self.objective == "makespan")
