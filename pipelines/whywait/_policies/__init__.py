"""Policies as data: the presets, layering settings, a user's functions, and changes to try."""

from whywait_replay.policy.parts import Policy

__all__ = ["Policy"]
