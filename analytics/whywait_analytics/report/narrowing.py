"""What a page needs to narrow itself to a tenant, a job size or both: the figures for every such choice.

They are all computed here, exactly, and `templates/scripts/narrowing.js` only shows them.
"""

import hashlib
from collections import defaultdict
from itertools import groupby

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import escape

from whywait_analytics import findings
from whywait_analytics.facts import MOST_TENANTS, Facts
from whywait_analytics.queries import Row
from whywait_analytics.report.page import LONGEST_TEXT
from whywait_analytics.resources import sql_literal
from whywait_analytics.slices import Slice
from whywait_analytics.timegrid import TimeGrid
from whywait_analytics.words import clip

MOST_BUCKETS = 30_000  # of time, over all choices together
LONGEST_WAITS = 3
OPTION_BYTES = 32  # around a tenant's name in the list to choose from
ALL = ""

# For each tenant (None is all of them) and job size, the figures of those jobs.
Choices = dict[str | None, dict[str, Row]]


def narrowing_of(facts: Facts, room: int) -> Row:
    """Tenants are offered, those that waited most first, until their figures fill `room` bytes."""
    listed = facts.table("tenants", "narrowing", most=MOST_TENANTS).rows
    names = tuple(row["tenant"] for row in listed)
    grid = facts.submissions(min(max(MOST_BUCKETS // sum(row["sizes"] + 1 for row in listed), 12), 120))
    choices = _choices(facts, names, grid)
    quotas = _quotas(facts)
    tenants, spent = [], 0
    for name in names:
        tenant = {
            "name": clip(name, LONGEST_TEXT),
            "where": _condition(name),
            "sizes": choices[name],
            "quota": quotas.get(name, []),
        }
        spent += len(htmlsafe_json_dumps(tenant, separators=(",", ":"), ensure_ascii=False).encode())
        spent += len(escape(clip(name)).encode()) + OPTION_BYTES
        if spent > room:
            break
        tenants.append(tenant)
    return {
        "everyone": {"sizes": choices[None]},
        "tenants": tenants,
        "sizes": [row["job_size"] for row in facts.table("sizes").rows],
        "causes": [{"key": key} | cause for key, cause in facts.causes.items()],
        "noun": facts.noun,
        "calendar": facts.trace["calendar"],
        "where": facts.condition if isinstance(facts, Slice) else None,
        "grid": grid._asdict(),
        "quota_grid": facts.quota_grid._asdict() if quotas else None,
        "sql": _queries(facts, grid),
    }


def _choices(facts: Facts, names: tuple[str, ...], grid: TimeGrid) -> Choices:
    choices: Choices = defaultdict(dict)
    for row in facts.table("figures", "narrowing", tenants=names).rows:
        tenant, size, *figures = row.values()
        choices[tenant][size or ALL] = {"figures": figures, "arrivals": [], "longest": []}

    def chosen(tenant: str | None, size: str | None) -> Row:
        return choices.get(tenant, {}).get(size or ALL, {"longest": []})

    for row in facts.table("arrivals", "narrowing", tenants=names, **grid._asdict()).rows:
        chosen(row["tenant"], row["job_size"])["arrivals"] = row["arrivals"]
    if not facts.current_advice and not findings.doubt(facts) and (change := facts.change()):
        policies = {"baseline": change.baseline["policy"], "best": change.best["policy"]}
        for row in facts.table("change", "narrowing", **policies).rows:
            chosen(row["tenant"], row["job_size"])["change"] = [row["before_s"], row["after_s"]]
    for row in facts.table("longest_waits", "narrowing", most=LONGEST_WAITS).rows:
        tenant, size, counted, job_id, *figures = row.values()
        # A tenant's own lists leave its name out, to save room.
        for owner, named in ((tenant, ""), (None, clip(tenant, LONGEST_TEXT))):
            for sized in (size, None) if counted else (size,):
                if len(longest := chosen(owner, sized)["longest"]) < LONGEST_WAITS:
                    longest.append([clip(job_id, LONGEST_TEXT), named, *figures])
    return choices


def _quotas(facts: Facts) -> dict[str, list[list[float | None]]]:
    if not facts.whole.gpu_hours:
        return {}
    return {
        tenant: [[row["allocated_gpus"], row["quota_gpus"]] for row in rows]
        for tenant, rows in groupby(facts.quotas().rows, key=lambda row: row["tenant"])
    }


def _condition(tenant: str) -> str:
    if tenant == clip(tenant, LONGEST_TEXT):
        return f"tenant = {sql_literal(tenant)}"
    return f"sha256(tenant) = '{hashlib.sha256(tenant.encode()).hexdigest()}'"


def _queries(facts: Facts, grid: TimeGrid) -> Row:
    """Each figure's SQL for all job sizes, and for one. The script puts the choice in front of it."""
    parameters = grid._asdict() | {"most": LONGEST_WAITS}
    queries: Row = {
        name: [facts.whole.sql(name, **parameters), facts.whole.sql(name, **parameters, gpu_jobs_only=False)]
        for name in ("causes", "arrivals", "sizes", "tenants", "longest_waits")
    }
    return queries | {"quotas": facts.quotas().sql if facts.whole.gpu_hours else ""}
