"""Checks any run from its tables alone, with none of the kernel's code.

History may contradict the nodes and the quotas, so a recorded run answers only for its accounts.
Computed shares, limits on minutes and MIG slots are not checked.
"""

from tests.reference.audit import accounts, jobs, limits, nodes

ACCOUNTS = (accounts.times, accounts.causes, accounts.stretches, accounts.timeline)
RULES = (
    jobs.work,
    jobs.dependencies,
    jobs.gangs,
    nodes.placements,
    limits.caps,
    limits.meters,
    limits.lending,
    limits.budgets,
)


def findings(trace, run, policy):
    """Each broken rule, with the rows that break it."""
    if run.outcomes["job_id"].to_list() != trace.jobs["job_id"].to_list():
        return {"outcomes do not list the trace's jobs": run.outcomes}
    checks = ACCOUNTS if policy.recorded else ACCOUNTS + RULES
    return {rule: rows for check in checks for rule, rows in check(trace, run, policy) if len(rows)}


def audit(trace, run, policy):
    found = findings(trace, run, policy)
    assert not found, "\n".join(
        f"{run.policy} on {run.trace}: {rule} ({len(rows)} rows), such as {rows.head(3).to_dicts()}"
        for rule, rows in found.items()
    )
