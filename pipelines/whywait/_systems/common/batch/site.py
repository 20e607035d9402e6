"""The scheduler's preset as a site's policy, with what little its exports say of its settings."""

from whywait._systems.common.draft import Draft
from whywait._systems.common.translation import Translation

# These schedulers pass over a job that does not fit, so standing behind one explains no wait. History is
# judged that way where quota is taken as a step of its own: only the scheduler's cycle counts as ordering.
HISTORY = {"sharing": {"mode": "hard", "admission": True}}


def add_site(site: Translation, draft: Draft) -> None:
    """`site.models` lists the settings that were read."""
    stands_in = f"The preset `{site.base}` stands in for the site's scheduler"
    summary = f"{stands_in}{', with some of its own settings' if site.models else ''}."
    site.omit("How the site really orders its jobs, for which the preset stands in")
    policy = site.policy("site", "", f"The settings of {site.title}")
    draft.site = policy.model_copy(update={"summary": summary}).row()
    draft.assume("policy", f"{summary} Check how close its replay is to history.")
