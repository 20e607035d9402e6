"""What the user wants of advice. The command line imports this, so it stays light."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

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
    price: float | None = None  # of a GPU-hour
    node_prices: Sequence[
        str
    ] = ()  # each `AMOUNT`, or `LABEL=AMOUNT` for a GPU type, a pool or a node's like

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
        object.__setattr__(self, "node_prices", tuple(self.node_prices))
        if not all(0 <= amount < math.inf for amount in (self.price or 0, *self.prices.values())):
            raise WhywaitError("Give each price as a number, 0 or more, such as --node-price a100=90000.")

    @property
    def prices(self) -> dict[str, float]:
        try:
            return {text.rpartition("=")[0]: float(text.rpartition("=")[2]) for text in self.node_prices}
        except ValueError:
            return {"": math.nan}

    def row(self) -> dict[str, Any]:
        return asdict(self) | {"node_prices": "\n".join(self.node_prices) or None}

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        stated = {field.name: row[field.name] for field in fields(cls)}
        stated["node_prices"] = (row["node_prices"] or "").splitlines()
        return cls(**stated)
