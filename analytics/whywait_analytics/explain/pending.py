"""Why jobs are waiting at one moment of history."""

from collections.abc import Iterable, Iterator

from whywait_analytics.explain.evidence import STATED, Evidence
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Row, query
from whywait_analytics.words import count, owner_of

MOST_TOLD = 20  # kinds of job whose evidence is looked up, which takes several queries for each


def reasons_at(facts: Facts, at_s: int, job_ids: Iterable[str]) -> Iterator[Row]:
    """For those of them that are waiting. The first get the fullest evidence."""
    keys = {"trace": facts.trace["trace"], "policy": facts.policy}
    held = {row["job_id"]: row for row in query(facts.con, "explain/pending", at_s=at_s, **keys).rows}
    told: dict[int, str] = {}
    for stretch in filter(None, map(held.get, job_ids)):
        if stretch["kind"] not in told and len(told) < MOST_TOLD:
            job = (
                query(facts.con, "explain/job", job_id=stretch["job_id"], trace=keys["trace"]).rows[0] | keys
            )
            outcome = query(facts.con, "explain/outcome", **job).rows[0]
            told[stretch["kind"]] = Evidence(facts.con, job, outcome, facts.trace, True, "The").about(stretch)
        why = told.get(stretch["kind"]) or _in_short(stretch, facts)
        if stretch["limit_rule"] in ("quota", "ceiling") and 0 < stretch["limit_size"] < stretch["gpus"]:
            most = count(stretch["limit_size"], "GPU")
            why += f" It asks for more than the whole limit: ask for at most {most}, or have that raised."
        yield {name: stretch[name] for name in ("job_id", "cause", "detail")} | {"why": why}


def _in_short(stretch: Row, facts: Facts) -> str:
    if stretch["limit_rule"] and stretch["cause"] == "fair_share":
        called = f" ({stretch['limit_name']})" if stretch["limit_name"] else ""
        return f"Starting would have passed a limit of {owner_of(stretch, facts.trace['format'])}{called}."
    return STATED.get(stretch["detail"]) or facts.causes[stretch["cause"]]["meaning"]
