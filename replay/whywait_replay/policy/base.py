"""What every part of a policy is made of."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Seconds = Annotated[int, Field(ge=0, le=10**10)]
Period = Annotated[int, Field(gt=0, le=10**10)]
Count = Annotated[int, Field(gt=0, le=10**9)]
Amount = Annotated[float, Field(ge=0, le=10**10)]
Budget = Annotated[float, Field(gt=0, le=10**10)]
Factor = Annotated[float, Field(ge=1, le=10**6)]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
