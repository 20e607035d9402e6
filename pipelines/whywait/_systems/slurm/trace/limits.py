"""Associations, QOS and licences as the trace's `quotas` and `qos`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import polars as pl

from whywait._model.trace import QOS, QUOTAS
from whywait._systems.common.draft import Draft
from whywait._systems.slurm.conf import SlurmConf, time_setting_s
from whywait._systems.slurm.trace.inventory import Node
from whywait._systems.slurm.trace.quotas import Row
from whywait._systems.slurm.trace.tres import typed_gpus

WEEK_S = 604_800
_PLAIN = {"gres/gpu": "gpus", "cpu": "cpus", "mem": "memory_gb"}
_RESOURCES = _PLAIN | {"node": "nodes", "billing": "billing"}
_RESETS = {
    "daily": lambda day: True,
    "weekly": lambda day: day.isoweekday() == 7,
    "monthly": lambda day: day.day == 1,
    "quarterly": lambda day: day.day == 1 and day.month % 3 == 1,
    "yearly": lambda day: day.day == 1 and day.month == 1,
}
Amounts = dict[tuple[str, str | None], float]  # by resource and GPU type


def words(text: str | None) -> set[str]:
    return set((text or "").lower().replace(" ", "").split(","))


def qos_table(rows: Sequence[Row]) -> pl.DataFrame:
    def described(row: Row) -> Row:
        modes = words(row["preemptmode"].replace("suspend", "off") if row["preemptmode"] else None)
        return {
            "qos": row["name"],
            "priority": None if row["priority"] is None else int(row["priority"]),
            "preempts": "|".join(sorted(words(row["preempt"]))) or None,
            "preempt_mode": next((mode for mode in ("cancel", "requeue", "off") if mode in modes), None),
            "grace_s": time_setting_s(row["gracetime"] or ""),
            **{
                f"{of}_factor": row[f"{of}factor"]
                for of in ("usage", "limit")
                if (row[f"{of}factor"] or 0) >= 0
            },
            "over_pool_qos": not words(row["flags"]).isdisjoint(["overpartqos", "partitionqos"]),
            "relative": "relative" in words(row["flags"]),
        }

    return pl.DataFrame([described(row) for row in rows if row["name"]], QOS)


def _totals(nodes: Sequence[Node]) -> Amounts:
    totals: Amounts = {("nodes", None): len(nodes)}
    for node in nodes:
        sizes = {
            ("gpus", None): node.gpus,
            ("cpus", None): node.cpus,
            ("memory_gb", None): (node.memory_mib or 0) / 1024,
        }
        for key, size in (*sizes.items(), *((("gpus", name), node.gpus) for name in node.gpu_types)):
            totals[key] = totals.get(key, 0) + (size or 0)
    return totals


class Limits:
    def __init__(self, conf: SlurmConf, nodes: Sequence[Node], zone: str | None, draft: Draft) -> None:
        self._conf, self._nodes, self._draft = conf, nodes, draft
        is_safe = not {"safe", "all"}.isdisjoint(conf.parameters("accountingstorageenforce"))
        self._used = "committed" if is_safe else "used"
        self._half_life_s = time_setting_s(conf.settings.get("prioritydecayhalflife", "7-0"))
        self._resets = self._reset_times(ZoneInfo(zone) if zone else UTC)

    def _reset_times(self, zone: tzinfo) -> list[int]:
        """Up to the first after the export, so that the backlog meets one."""
        is_due, times = (
            _RESETS.get(self._conf.settings.get("priorityusageresetperiod", "").lower()),
            list[int](),
        )
        first, last = self._draft.jobs["submit_s"].min(), self._draft.observed_until_s or 0
        if is_due is None or not isinstance(first, int) or not 0 < last - first < 600 * WEEK_S:
            return []
        day = datetime.fromtimestamp(first, zone).replace(hour=0, minute=0, second=0)
        while not times or times[-1] <= last:
            day += timedelta(days=1)
            times += [int(day.timestamp())] * is_due(day)
        return times

    def _amounts(self, tres: str | None, whole: Amounts | None) -> Amounts:
        """With `whole`, they are percentages of that."""
        text = (tres or "").replace(" ", "")
        amounts: Amounts = {("gpus", name): count for name, count in typed_gpus(text).items()}
        for name, number, unit in re.findall(r"([^=,]+)=(\d{1,15}(?:\.\d+)?)([KMGTP]?)", text):
            amount = float(number) * 1024 ** " KMGTP".index(unit or " ")
            if name == "mem" and whole is None:
                amount /= 2**30 if unit else 2**10
            if resource := _RESOURCES.get(
                name, name.startswith("license/") and f"licence:{name[8:].lower()}"
            ):
                amounts[resource, None] = float(number) if whole is not None else amount
            elif not name.startswith("gres/gpu:"):
                self._draft.assume_for(
                    1, "quotas", "Limits on resources that whywait does not follow, which are left out"
                )
        if whole is None:
            return amounts
        text = "Relative limits on something whose total is not known, which are left out"
        self._draft.assume_for(sum(not whole.get(key) for key in amounts), "quotas", text)
        return {key: whole[key] * min(100, share) // 100 for key, share in amounts.items() if whole.get(key)}

    def _at_once(self, tres: str | None, jobs: float | None, whole: Amounts | None = None) -> Iterator[Row]:
        amounts = self._amounts(tres, whole)
        plain = {name: amounts.pop((name, None)) for name in _PLAIN.values() if (name, None) in amounts}
        if plain or jobs is not None:
            yield plain | {"jobs": None if jobs is None else int(jobs)}
        for (resource, gpu_type), amount in amounts.items():
            yield (
                {"gpu_type": gpu_type, "gpus": amount}
                if gpu_type
                else {"resource": resource, "amount": amount}
            )

    def _minutes(self, amounts: Amounts, minutes: str, fades: bool = False) -> Iterator[Row]:
        for (resource, gpu_type), amount in amounts.items():
            row = {"resource": resource, "gpu_type": gpu_type, "amount": amount, "minutes": minutes}
            for since in [None, *self._resets] if fades else [None]:
                yield row | {"from_s": since, "half_life_s": self._half_life_s if fades else None}

    def _of_group(self, row: Row, jobs: float | None, whole: Amounts | None = None) -> Iterator[Row]:
        yield from self._at_once(row["grptres"], jobs, whole)
        yield from self._minutes(self._amounts(row["grptresrunmins"], None), "running")
        used = self._amounts(row["grptresmins"], None)
        if (wall_s := time_setting_s(row["grpwall"] or "")) is not None:
            used["jobs", None] = wall_s / 60
        text = "Limits on minutes used, counted from the export's first job, as earlier use is not known"
        self._draft.assume_for(len(used), "quotas", text)
        yield from self._minutes(used, self._used, fades="nodecay" not in words(row["flags"]))

    def _of_associations(self, associations: Sequence[Row]) -> Iterator[Row]:
        accounts = [
            (row, list(self._of_group(row, row["grpjobs"])))
            for row in associations
            if row["account"] and not row["user"]
        ]
        has_root = any(limits for row, limits in accounts if row["account"] == "root")
        for row, limits in accounts:
            if row["account"] != "root" or has_root:
                parent = row["parentname"] if row["parentname"] != "root" or has_root else None
                yield from _with_plain_row(limits, tenant=row["account"], parent=parent, weight=row["share"])
        for row in associations:
            if row["user"]:
                # An account's MaxJobs is only the default for its users, whose own rows repeat it.
                limits = list(self._of_group(row, row["maxjobs"]))
                limits += [] if row["grpjobs"] is None else [{"resource": "jobs", "amount": row["grpjobs"]}]
                whose = {"tenant": row["account"], "user": row["user"], "pool": row["partition"]}
                yield from _with_plain_row(limits, **whose, weight=row["share"])

    def _of_qos(self, rows: Sequence[Row]) -> Iterator[Row]:
        jobs = self._draft.jobs.select("qos", "pool_qos", "user", "tenant").unique().cast(pl.String)
        for row in rows:
            name, whole = pl.lit(row["name"]), None
            if "relative" in words(row["flags"]):
                pools = {pool for pool, qos in pool_qoses(self._conf).items() if qos == row["name"]}
                whole = _totals([node for node in self._nodes if not pools or pools & set(node.partitions)])
            yield from ({"qos": row["name"]} | limit for limit in self._of_group(row, row["grpjobs"], whole))
            for holder, per in (("user", "pu"), ("tenant", "pa")):
                limits = list(self._at_once(row[f"maxtres{per}"], row[f"maxjobs{per}"], whole))
                limits += self._minutes(self._amounts(row[f"maxtresrunmins{per}"], None), "running")
                under = jobs.filter((pl.col("qos") == name) | (pl.col("pool_qos") == name))
                for who in under[holder].drop_nulls().unique().sort():
                    yield from ({"qos": row["name"], holder: who} | limit for limit in limits)

    def _of_licences(self) -> Iterator[Row]:
        totals: Counter[str] = Counter()
        for name, count in re.findall(
            r"([\w@.-]+)(?:[:*](\d{1,9}))?", self._conf.settings.get("licenses", "")
        ):
            totals[name.lower()] += int(count or 1)
        return ({"resource": f"licence:{name}", "amount": total} for name, total in totals.items())

    def quotas(self, associations: Sequence[Row], qos: Sequence[Row]) -> pl.DataFrame:
        return pl.DataFrame(
            [*self._of_associations(associations), *self._of_qos(qos), *self._of_licences()], QUOTAS
        )


def pool_qoses(conf: SlurmConf) -> dict[str, str]:
    named = {pool: given.get("qos", "").lower() for pool, given in conf.partitions.items()}
    return {pool: qos for pool, qos in named.items() if qos not in ("", "n/a")}


def _with_plain_row(limits: list[Row], **whose: object) -> Iterator[Row]:
    """An association has a row even without limits, for its share and its place in the tree."""
    has_plain = any("gpu_type" not in limit and "resource" not in limit for limit in limits)
    return (whose | limit for limit in (limits if has_plain else [{}, *limits]))


def without_caps(quotas: pl.DataFrame) -> pl.DataFrame:
    """The associations' shares, and the cluster's licences, which need no enforcing."""
    is_plain = pl.all_horizontal(pl.col("qos", "gpu_type", "resource").is_null())
    is_licence = pl.all_horizontal(pl.col("tenant", "qos").is_null())
    caps = (pl.lit(None, QUOTAS[name]).alias(name) for name in (*_PLAIN.values(), "jobs"))
    return quotas.filter(is_plain | is_licence).with_columns(caps)
