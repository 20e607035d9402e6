"""Each tenant's settings of admission, as compiled code reads them."""

import math

from whywait_replay.compiled.records import Table, table
from whywait_replay.problem.build import Problem
from whywait_replay.scheduler.state import VICTIM_RULES, Tenant


def tenants(problem: Problem) -> Table[Tenant]:
    if not problem.policy.admits_in_cycles:
        return table(Tenant, 0)
    rows, kinds = table(Tenant, problem.lines), problem.cluster.kinds
    for line, owner in dict(zip(kinds["tenant_line"].tolist(), kinds["owner"].tolist(), strict=True)).items():
        own, row = problem.policy.of_tenant(problem.workload.owners[owner].tenant), rows[line]
        highest = math.inf if own.evicts_to_borrow_up_to is None else own.evicts_to_borrow_up_to
        row.evicts_to_borrow_up_to = highest if own.evicts_to_borrow else -math.inf
        row.within, row.reclaim = VICTIM_RULES.index(own.within), VICTIM_RULES.index(own.reclaim)
        row.strict, row.prefers_evicting = own.strict, own.prefers == "evicting"
        row.stops_to_borrow, row.stops_to_evict = own.stops_to_borrow, own.stops_to_evict
    return rows
