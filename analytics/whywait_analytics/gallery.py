"""The report's charts by name, for notebooks."""

from collections.abc import Callable

from whywait_analytics import charts, curves
from whywait_analytics.facts import Facts
from whywait_analytics.queries import Table

# For each chart, the query behind it and what draws it.
CHARTS: dict[str, tuple[str, Callable[[Table, Facts], charts.Spec]]] = {
    "policies": ("policies", charts.wait_by_policy),
    "fairness": ("measures", curves.fairness),
    "sizes": ("sizes", lambda table, _: charts.wait_by_size(table)),
    "tenants": ("tenants", lambda table, _: charts.wait_by_tenant(table)),
    "queue": ("queue", lambda table, facts: charts.queue_over_time(table, facts.trace["calendar"])),
    "allocation": ("allocation", lambda table, facts: charts.gpus_over_time(table, facts.trace["calendar"])),
}


def chart(facts: Facts, name: str, policy: str | None, sweep: str | None) -> charts.Spec:
    """One of CHARTS, or of the sweep: `tradeoff`, or the name of an axis.

    Raises LookupError, with a message for the user, if there is no such chart or nothing to draw.
    """
    drawable = dict(CHARTS)
    for found in facts.table("sweeps").where(sweep=sweep):
        drawable["tradeoff"] = "sweep_points", lambda table, _: curves.tradeoff(table)
        along = "sweep_curve", lambda table, _: curves.wait_against(table, name)
        drawable |= dict.fromkeys(found["axes"], along)
    if name not in drawable:
        raise LookupError(f"There is no chart named {name!r}. There are: {', '.join(drawable)}.")
    source, draw = drawable[name]
    table = facts.table(source, policy=policy or facts.policy, sweep=sweep, axis=name)
    if not table.rows:
        raise LookupError(f"The chart {name!r} has nothing to show for these results.")
    return draw(table, facts) | {"width": 640}
