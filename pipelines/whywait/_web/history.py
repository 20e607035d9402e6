"""The pages about a trace's stored schedules."""

from functools import partial
from typing import Any

from whywait._web.visit import Shown, Visit
from whywait_analytics import findings
from whywait_analytics.explain import tell
from whywait_analytics.facts import Facts
from whywait_analytics.links import SLICES, page_of
from whywait_analytics.queries import Row
from whywait_analytics.report.index import card_of
from whywait_analytics.report.series import Series
from whywait_analytics.report.trace import SECTIONS, trace_page
from whywait_analytics.slices import Slice
from whywait_analytics.words import clip

JOB_COLUMNS = ("job_id", "name", "tenant", "user", "gpus", "submit_s", "wait_s")
GROUP_COLUMNS = ("name", "jobs", "mean_wait_s", "p90_wait_s", "wait_job_h")
SLICE_SECTIONS = ("causes", "limits", "rules", "longest", "who", "groups")
MOST_OTHERS = 12  # jobs that are listed as in a job's way


def show(
    visit: Visit, template: str, facts: Facts, data: Row, sections: tuple[str, ...] = (), **context: Any
) -> Shown:
    context |= {
        "links": visit.links,
        "card": card_of(facts.whole),
        "explain": partial(tell, facts.whole, most=1),
    }
    about = {key: facts.trace[key] for key in ("trace", "origin", "calendar")} | {
        "policy": facts.policy,
        "basis": facts.basis,
        "is_behind": visit.is_behind,
    }
    return Shown.of(trace_page(f"app/{template}.html", facts, sections, **context), **about, **data)


def overview(visit: Visit) -> Shown:
    """Of the whole cluster, or of the tenant, user or partition that the page is named for."""
    whose = {SLICES[visit.page]: visit.need("name")} if visit.page in SLICES else {}
    with visit.facts(**whose) as facts:
        if whose and not facts.trace["jobs"] and not (visit.get("from") or visit.get("until")):
            raise LookupError(f"No job of {visit.trace!r} has the {visit.page} {clip(visit.need('name'))!r}.")
        series = _against_the_period_before(facts)
        data = {
            "answer": findings.answer(facts),
            "waits": facts.waits,
            "causes": facts.table("causes").rows,
            "gpu_hours": facts.gpu_hours,
            "whole_trace": card_of(facts.whole),
            "remarks": list(findings.remarks(facts)),
            "periods": series.table.rows if series else [],
        }
        sections = (*SLICE_SECTIONS, *["quotas"] * ("tenant" in whose)) if whose else ()
        return show(visit, "overview", facts, data, sections, series=series)


def _against_the_period_before(facts: Facts) -> Series | None:
    if not isinstance(facts, Slice) or facts.scope.from_s is None or facts.period.days <= 0:
        return None
    from_s, until_s = facts.period.from_s, facts.period.until_s
    return Series(facts, [2 * from_s - until_s, from_s, until_s], facts.scope)


def sections(visit: Visit) -> Shown:
    with visit.facts() as facts:
        data: dict[str, Row] = {
            "advice": {"advice": facts.advice},
            "checks": {
                "cautions": list(findings.cautions(facts.whole)),
                "assumptions": facts.table("assumptions").rows,
            },
        }
        names = tuple(name for name in SECTIONS if page_of(name) == visit.page)
        return show(visit, "sections", facts, data.get(visit.page, {}), names)


def groups(visit: Visit) -> Shown:
    kind, listing = SLICES[visit.page.removesuffix("s")], visit.listing(GROUP_COLUMNS, "-wait_job_h")
    with visit.facts() as facts:
        table, total = listing.queried(facts, "groups", kind=kind)
        return show(
            visit, "groups", facts, {"total": total}, listing=listing, table=table, total=total, kind=kind
        )


def jobs(visit: Visit) -> Shown:
    listing = visit.listing(JOB_COLUMNS, "-wait_s")
    with visit.facts(**{column: visit.get(key) for key, column in SLICES.items()}) as facts:
        table, total = listing.queried(facts, "jobs")
        return show(visit, "jobs", facts, {"total": total}, listing=listing, table=table, total=total)


def job(visit: Visit) -> Shown:
    with visit.version.facts(visit.get("policy")) as facts:
        story = tell(facts, visit.need("id"))
        steps = [
            {"heading": heading, "evidence": text, "other_jobs": len(others), "others": others[:MOST_OTHERS]}
            for place, (heading, text) in enumerate(story.steps)
            for others in [story.others(place)]
        ]
        timeline = story.job and facts.query("app/timeline", job_id=story.job["job_id"])
        own = story.job and {
            key: value for key, value in story.job.items() if key not in ("settings", "reach")
        }
        data: Row = {"job": own, "opening": story.opening, "steps": steps}
        return show(visit, "job", facts, data, timeline=timeline, **data)
