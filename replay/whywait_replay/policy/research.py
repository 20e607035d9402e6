"""The parts of a policy that model job speed, and that hand decisions to an allocator."""

from typing import Literal

from pydantic import Field

from whywait_replay.policy.base import Part


class Speed(Part):
    mode: Literal["recorded", "model"] = Field("recorded", description="Whether placement changes run time.")


class Allocation(Part):
    allocator: Literal["none", "themis", "gavel", "pollux", "function"] = Field(
        "none", description="What decides each round's GPUs, in place of the queue."
    )
    function: str | None = Field(None, description="The user's own allocator, as `file.py:name`.")
    elastic: bool = Field(False, description="It may give a job more or fewer GPUs than were asked for.")

    @property
    def oracle(self) -> bool:
        return self.allocator == "themis"
