"""The report's charts by name, for notebooks."""

from collections.abc import Callable
from functools import partial

from whywait_analytics import charts
from whywait_analytics.charts.figures import FIGURES
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Table

# For each chart, its rows and what draws them.
CHARTS: dict[str, tuple[Callable[[Facts], Table], Callable[[Table, Facts], charts.Spec]]] = {
    "policies": (lambda facts: facts.policies, charts.wait_by_policy),
    "fairness": (lambda facts: facts.table("measures"), charts.fairness),
    "sizes": (lambda facts: facts.table("sizes"), charts.wait_by_size),
    "tenants": (lambda facts: facts.table("tenants"), charts.wait_by_tenant),
    "arrivals": (lambda facts: facts.arrivals, charts.wait_by_arrival),
    "queue": (lambda facts: facts.table("queue"), charts.queue_over_time),
    "allocation": (lambda facts: facts.table("allocation"), charts.gpus_over_time),
    "nodes": (lambda facts: facts.nodes, charts.nodes_over_time),
    "quotas": (lambda facts: facts.quotas(12), charts.tenants_over_time),
    **{
        name: (
            lambda facts: facts.table("distributions", most=len(facts.runs)),
            partial(charts.distribution, name=name),
        )
        for name in FIGURES
    },
}


def chart(
    facts: Facts, name: str, policy: str | None, sweep: str | None, figure: str = "wait"
) -> charts.Spec:
    """One of CHARTS, or of the sweep: `tradeoff`, or the name of an axis.

    Raises LookupError, with a message for the user, if there is no such chart or nothing to draw.
    """
    if figure not in FIGURES:
        raise LookupError(f"There is no figure named {figure!r}. There are: {', '.join(FIGURES)}.")
    if figure != "wait" and name in (*CHARTS, "tradeoff"):
        raise LookupError(f"Only a sweep's curve has a choice of figure, and {name!r} is not one.")
    drawable = dict(CHARTS)
    for found in facts.table("sweeps").where(sweep=sweep):
        drawable["tradeoff"] = (
            lambda facts: facts.table("sweep_points", sweep=sweep, most=200),
            lambda table, _: charts.tradeoff(table),
        )
        along = (
            lambda facts: facts.table("sweep_curve", sweep=sweep, axis=name),
            lambda table, _: charts.mean_against(table, name, figure),
        )
        drawable |= dict.fromkeys(found["axes"], along)
    if name not in drawable:
        raise LookupError(f"There is no chart named {name!r}. There are: {', '.join(drawable)}.")
    rows, draw = drawable[name]
    chosen = Facts(facts.con, facts.trace["trace"], policy) if policy else facts
    table = rows(chosen)
    if not table.rows:
        raise LookupError(f"The chart {name!r} has nothing to show for these results.")
    return charts.with_rows(draw(table, chosen), table)
