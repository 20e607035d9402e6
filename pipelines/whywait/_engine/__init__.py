"""Between tables and the kernel: a trace goes in as arrays, and a schedule comes back as a run."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from whywait._model.run import Run
    from whywait._model.trace import Trace
    from whywait_replay.policy.parts import Policy


def compute_run(trace: "Trace", policy: "Policy", seed: int = 0) -> "Run":
    """Replay a trace under a policy, or reconstruct its history, and attribute the waits."""
    from whywait._engine import compute  # numba takes half a second to import
    from whywait._engine.encode import encode

    if policy.recorded:
        return compute.recorded_run(trace, encode(trace), policy)
    return compute.replayed_run(encode(trace), policy, seed)
