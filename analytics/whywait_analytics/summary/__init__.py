"""The short version of a report: for the terminal, as a JSON record, and against an earlier record."""

from whywait_analytics.summary.terminal import summary_of

__all__ = ["summary_of"]
