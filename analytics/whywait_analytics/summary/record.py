"""The summary as JSON and as Markdown.

The JSON is a public format: add keys freely, and raise FORMAT for any other change.
"""

import json

from whywait_analytics import findings
from whywait_analytics.facts import Facts
from whywait_analytics.losers import losers_among
from whywait_analytics.queries import Row
from whywait_analytics.remedy import remedy
from whywait_analytics.summary.changes import Changes
from whywait_analytics.templating import templates
from whywait_analytics.words import CAUSES, GPU_USES

FORMAT = 1

TRACE = (
    "trace",
    "origin",
    "checksum",
    "calendar",
    "jobs",
    "gpu_jobs",
    "excluded_jobs",
    "tenants",
    "nodes",
    "first_submit_s",
    "last_submit_s",
)
WAITS = ("jobs", "waited_jobs", "cut_short_jobs", "mean_wait_s", "p50_wait_s", "p90_wait_s", "job_h", "gpu_h")
CAUSE = ("share", "job_h", "gpu_share", "gpu_h")
GPU_HOURS = tuple(f"{state}_gpu_h" for state in ("cluster", "wanted", *GPU_USES))
UTILISATION = ("allocated_gpu_h", "measured_gpu_h", "coverage", "idle_gpu_h", "mean_utilisation")
POLICY = (
    "policy",
    "basis",
    "oracle",
    "failed",
    "compared_jobs",
    "mean_wait_s",
    "p50_wait_s",
    "p90_wait_s",
    "mean_completion_s",
)
ADVICE = ("baseline", "verdict", "text", "outdated", "jobs", "first_submit_s", "last_submit_s")
OBJECTIVE = (
    "objective",
    "tenant",
    "policy",
    "basis",
    "measure",
    "description",
    "value",
    "at_least",
    "at_most",
    "met",
    "note",
)


def record_of(facts: Facts, changes: Changes | None = None) -> Row:
    """Every key is always there; a part that does not apply is null or empty."""
    basis = {"policy": facts.policy, "basis": facts.basis}
    causes = {row["cause"]: _only(row, CAUSE) for row in facts.table("causes").rows}
    main = {
        "main_cause": facts.main_cause and facts.main_cause["cause"],
        "causes": {cause: causes[cause] for cause in CAUSES},
    }
    return {
        "format": FORMAT,
        **_only(facts.trace, TRACE),
        "answer": findings.answer(facts),
        "waits": basis | _only(facts.waits, WAITS) | main,
        "gpu_hours": facts.gpu_hours and basis | _only(facts.gpu_hours, GPU_HOURS),
        "utilisation": facts.utilisation and {"basis": "measured"} | _only(facts.utilisation, UTILISATION),
        "remedy": facts.policy and {key: getattr(remedy(facts), key) for key in ("text", "doubt", "lever")},
        "best_change": _best_change(facts),
        "advice": facts.advice and {"basis": "replayed"} | _only(facts.advice, ADVICE),
        "policies": [_only(row, POLICY) for row in facts.table("policies").rows],
        "objectives": [_only(row, OBJECTIVE) for row in facts.objectives],
        "remarks": list(findings.remarks(facts)),
        "cautions": list(findings.cautions(facts)),
        "changes": changes and changes.record(),
    }


def as_json(record: Row) -> str:
    return json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def markdown_of(facts: Facts, changes: Changes | None = None) -> str:
    return templates().get_template("summary.md").render(facts=facts, changes=changes)


def _best_change(facts: Facts) -> Row | None:
    if not (change := facts.change()):
        return None
    ranged = facts.range_of(change.best["policy"]) or {}
    losers = losers_among(facts.effects(change).rows)
    return {
        "policy": change.best["policy"],
        "basis": "replayed",
        "baseline": change.baseline["policy"],
        "baseline_wait_s": change.baseline["mean_wait_s"],
        "mean_wait_s": change.best["mean_wait_s"],
        "change_low_s": ranged.get("change_low_s"),
        "change_high_s": ranged.get("change_high_s"),
        "tenants_worse_off": sum(row["dimension"] == "tenant" for row in losers),
        "compared_jobs": change.best["compared_jobs"],
        **_only(facts.runs[change.best["policy"]], ("ignores_quotas", "merges_pools")),
        "losers": losers,
    }


def _only(row: Row, keys: tuple[str, ...]) -> Row:
    return {key: row[key] for key in keys}
