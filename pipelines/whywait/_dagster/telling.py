from whywait._dagster.messages import QUIET
from whywait._dagster.messages import forward_messages as plainly

__all__ = ["QUIET", "plainly"]
