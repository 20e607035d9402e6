"""The part of an earlier JSON summary that a later report is held against."""

from typing import Literal

from pydantic import BaseModel


class Waits(BaseModel):
    policy: str
    basis: str
    jobs: int
    mean_wait_s: float | None
    p90_wait_s: float | None
    main_cause: Literal["fair_share", "capacity", "fragmentation", "ordering", "unexplained"] | None


class GpuHours(BaseModel):
    cluster_gpu_h: float
    wanted_gpu_h: float


class Utilisation(BaseModel):
    idle_gpu_h: float | None


class Objective(BaseModel):
    objective: str
    tenant: str | None
    met: bool | None


class Earlier(BaseModel):
    format: Literal[1]
    date: str | None = None  # only a dated report has one
    jobs: int
    last_submit_s: int
    waits: Waits
    gpu_hours: GpuHours | None
    utilisation: Utilisation | None
    objectives: list[Objective]
