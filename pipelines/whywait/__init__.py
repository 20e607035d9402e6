"""Why jobs wait in a shared GPU cluster, and what to change.

Get a trace with `load_trace` or `make_trace`, derive policies with `load_policy`, and `replay` them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whywait._api.forecasts import backtest, now
    from whywait._api.policies import load_policy
    from whywait._api.results import Results, replay
    from whywait._api.traces import load_trace, make_trace
    from whywait._errors import WhywaitError
    from whywait._model.trace import Trace
    from whywait_replay.plugins import Grants, JobView, NodeView, Round, Sizes
    from whywait_replay.policy.parts import Policy

__all__ = [
    "Grants",
    "JobView",
    "NodeView",
    "Policy",
    "Results",
    "Round",
    "Sizes",
    "Trace",
    "WhywaitError",
    "backtest",
    "load_policy",
    "load_trace",
    "make_trace",
    "now",
    "replay",
]

# Names load on first use, because every command, even --help, imports this module.
_HOMES = {
    "whywait._api.forecasts": ("backtest", "now"),
    "whywait._api.policies": ("load_policy", "Policy"),
    "whywait._api.results": ("Results", "replay"),
    "whywait._api.traces": ("load_trace", "make_trace", "Trace"),
    "whywait._errors": ("WhywaitError",),
    "whywait_replay.plugins": ("Grants", "JobView", "NodeView", "Round", "Sizes"),
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(home), name)
        raise AttributeError(f"module 'whywait' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
