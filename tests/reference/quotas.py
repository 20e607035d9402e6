"""What a trace's quota rows mean under a policy. The audit and the plain scheduler both read them so."""

from math import inf
from typing import NamedTuple

OWNER = ["tenant", "user", "qos", "pool", "pool_qos"]
CAPS = ("gpus", "cpus", "memory_gb", "jobs")
LONG_AGO = -(2**60)


class Holder(NamedTuple):
    """Whose limit it is. With no tenant, user or QOS, it is the cluster, from which all borrow."""

    tenant: str | None = None
    user: str | None = None
    qos: str | None = None
    gpu_type: str | None = None
    pool: str | None = None
    resource: str | None = None
    minutes: str | None = None

    @property
    def is_tenant(self):
        return self.tenant is not None and self == Holder(self.tenant, gpu_type=self.gpu_type)


class Terms(NamedTuple):
    guarantee: float
    cap: float
    kept: float  # GPUs that are not lent even while idle
    cpus: float
    memory_gb: float
    jobs: float
    amount: float  # of the holder's resource


def _holder(row):
    return Holder(*(row.get(name) for name in Holder._fields))._replace(
        gpu_type=row.get("flavor") or row.get("gpu_type")
    )


def _terms(row, sharing):
    def stated(name):
        return inf if row.get(name) is None else row[name]

    guarantee, ceiling, kept = stated("gpus"), stated("ceiling"), 0
    if sharing.mode == "hard":
        ceiling = min(ceiling, guarantee)
    elif guarantee < inf:
        kept = max(0, guarantee - stated("lendable"))
        burst = sharing.burst if _holder(row).is_tenant else 1  # only tenants borrow
        if ceiling == inf and burst is not None:
            ceiling = guarantee * burst
    return Terms(guarantee, ceiling, kept, *map(stated, ("cpus", "memory_gb", "jobs", "amount")))


def _rows(trace, sharing):
    own = [row.model_dump() for row in sharing.quotas]
    rows = [row for row in trace.quotas.to_dicts() if _holder(row) not in map(_holder, own)] + own
    members = trace.jobs.select("tenant", "user").drop_nulls().unique(maintain_order=True).rows()
    implied = []
    if sharing.user_gpus is not None:
        implied += [{"user": user, "gpus": sharing.user_gpus} for _, user in members]
    if sharing.user_factor is not None:
        implied += [
            {
                "tenant": tenant,
                "user": user,
                "gpus": row["gpus"] * sharing.user_factor,
                "from_s": row["from_s"],
            }
            for row in rows
            for tenant, user in members
            if _holder(row) == Holder(tenant) and row["gpus"] is not None
        ]
    return rows + implied


class Limits:
    def __init__(self, trace, policy):
        self.nodes = trace.nodes.to_dicts()
        self.qos = {row["qos"]: row for row in trace.qos.to_dicts()}
        self.parents, self.stated, by_date = {}, {}, {}
        for row in [] if policy.sharing.mode == "none" else _rows(trace, policy.sharing):
            holder = _holder(row)
            if row.get("flavor") or holder.gpu_type in (None, *(node["gpu_type"] for node in self.nodes)):
                since = LONG_AGO if row.get("from_s") is None else row["from_s"]
                by_date.setdefault(holder, {})[since] = _terms(row, policy.sharing)
                caps = [holder[-2:]] if holder.resource else [c for c in CAPS if row.get(c) is not None]
                self.stated.setdefault(holder, set()).update(caps)
                if holder.is_tenant and row["parent"]:
                    self.parents[holder.tenant] = row["parent"]
        # The first row extends backwards, and each holds until the next.
        self.dated = {
            holder: [(LONG_AGO if since == min(rows) else since, rows[since]) for since in sorted(rows)]
            for holder, rows in by_date.items()
        }
        self.keeps = any(terms.kept for dated in self.dated.values() for _, terms in dated)
        self.lenders = list(dict.fromkeys(self.above(holder) for holder in self.dated if holder.is_tenant))

    def terms(self, holder, now):
        return [terms for since, terms in self.dated[holder] if since <= now][-1]

    def lineage(self, tenant):
        return [] if tenant is None else [tenant, *self.lineage(self.parents.get(tenant))]

    def covering(self, tenant, user, qos, pool, pool_qos):
        """The limits that count this owner's jobs, or those of them that are on the limit's type of GPU."""

        def covers(holder):
            is_inherited = holder.tenant in self.lineage(tenant) and not (
                self.qos and (holder.user or holder.qos)
            )
            whose = holder.tenant in (None, tenant) or is_inherited
            return whose and holder.user in (None, user) and holder.qos in (None, qos, pool_qos)

        found = [h for h in self.dated if covers(h) and h.pool in (None, *(pool or "").split("|"))]
        replaced = {h[:3] for h in found if h.user and h.pool}
        return [h for h in found if h.pool or h[:3] not in replaced]

    def factor(self, holder, cap, *owner):
        """What a cap is multiplied by for an owner; infinite if a QOS that comes first sets the same cap."""
        _, _, qos, _, pool_qos = owner
        order = [qos, pool_qos] if self.qos.get(qos, {}).get("over_pool_qos") else [pool_qos, qos]
        order = [name for name in order if name in self.qos]
        cap = holder[-2:] if holder.resource else cap

        def scope(h):
            return "user" if h.user else "tenant" if h.tenant else "all"

        def is_set(names, scopes):
            rivals = (h for h in self.covering(*owner) if h.qos in names and h.gpu_type == holder.gpu_type)
            return any(scope(h) in scopes and cap in self.stated[h] for h in rivals)

        if holder.qos in order:
            return inf if is_set(order[: order.index(holder.qos)], [scope(holder)]) else 1
        if holder.qos or not holder.tenant:
            return 1
        if is_set(order, ["user", "tenant"] if holder.user and cap == "jobs" else ["all"]):
            return inf
        factors = [self.qos[name]["limit_factor"] for name in order if cap != "jobs" and not holder.minutes]
        return next((factor for factor in factors if factor is not None), 1)

    def nearest(self, tenant, gpu_type):
        """The tenant's own limit, else its nearest ancestor's, else the cluster."""
        holders = (Holder(name, gpu_type=gpu_type) for name in self.lineage(tenant))
        return next((holder for holder in holders if holder in self.dated), Holder(gpu_type=gpu_type))

    def above(self, holder):
        return self.nearest(self.parents.get(holder.tenant), holder.gpu_type)

    def children(self, holder):
        return [child for child in self.dated if child.is_tenant and self.above(child) == holder]

    def pool_size(self, pool, now):
        """All the GPUs in service, or all that are guaranteed if those are more."""
        serving = {n["node"]: n for n in self.nodes if in_service(n, now)}.values()
        guarantees = (self.terms(child, now).guarantee for child in self.children(pool))
        return max(
            sum(node["gpus"] for node in serving if pool.gpu_type in (None, node["gpu_type"])),
            sum(guarantee for guarantee in guarantees if guarantee < inf),
        )


def in_service(node, now):
    since, until = node["from_s"], node["until_s"]
    return (since is None or since <= now) and (until is None or now < until)


def scaled(size, factor):
    return inf if factor == inf else size * factor


def licences_of(text):
    pairs = (licence.split(":") for licence in text.split("|")) if text else ()
    return {f"licence:{name}": int(count) for name, count in pairs}
