"""What the user wants of advice. The command line imports this, so it stays light."""

from dataclasses import dataclass

from whywait._errors import WhywaitError

OBJECTIVES = {
    "mean_wait": "mean wait",
    "gpu_weighted_wait": "mean wait per GPU",
    "p90_wait": "90th percentile of waits",
    "worst_tenant_wait": "mean wait of the worst-served tenant",
}


@dataclass(frozen=True)
class Goal:
    """A limit is how much longer a group's jobs may wait, as a share of their mean time in the system."""

    objective: str = "mean_wait"
    tenant_limit: float = 0.05
    large_job_limit: float = 0.5  # any backfill costs large jobs a little, and that is not starving

    def __post_init__(self) -> None:
        if self.objective not in OBJECTIVES:
            raise WhywaitError(
                f"There is no objective {self.objective!r}. Choose from {', '.join(OBJECTIVES)}."
            )
        for flag, limit in (
            ("--tenant-limit", self.tenant_limit),
            ("--large-job-limit", self.large_job_limit),
        ):
            if not limit >= 0:
                raise WhywaitError(f"{flag} is {limit}. Give a share such as 0.1, or inf for no limit.")
