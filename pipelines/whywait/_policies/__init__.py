"""Finding a policy: a preset, a user's file or a site's own configuration, with any `--set` on top."""

from whywait._policies.loading import DEFAULT_POLICIES, load_policy, policy_files, presets
from whywait_replay.policy.parts import Policy

__all__ = ["DEFAULT_POLICIES", "Policy", "load_policy", "policy_files", "presets"]
