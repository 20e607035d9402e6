"""One job's wait, told in words."""

from whywait_analytics.explain.story import explain_job, tell

__all__ = ["explain_job", "tell"]
