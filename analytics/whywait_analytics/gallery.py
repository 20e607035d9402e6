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


def chart(facts: Facts, name: str, policy: str | None) -> charts.Spec:
    """Raises LookupError, with a message for the user, if there is no such chart or nothing to draw."""
    if name not in CHARTS:
        raise LookupError(f"There is no chart named {name!r}. There are: {', '.join(CHARTS)}.")
    source, draw = CHARTS[name]
    table = facts.table(source, policy=policy or facts.policy)
    if not table.rows:
        raise LookupError(f"The chart {name!r} has nothing to show for these results.")
    return draw(table, facts) | {"width": 640}
