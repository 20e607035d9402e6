"""The job that sbatch would make of some options. Formats without a scheduler get the plain columns."""

import math
from argparse import Namespace
from collections.abc import Collection

import polars as pl

from whywait._errors import WhywaitError
from whywait._model.trace import DEFAULT_TENANT, Trace
from whywait._systems.common.draft import Draft, listed
from whywait._systems.common.trial import (
    RequestForm,
    Row,
    added,
    can_fit,
    offered,
    own_jobs,
    parts,
    usable_nodes,
    usual,
)
from whywait._systems.slurm.access import Access
from whywait._systems.slurm.conf import time_setting_s
from whywait._systems.slurm.conf_values import INFINITE, unsigned
from whywait._systems.slurm.sbatch import EXAMPLE, parse, time_text
from whywait._systems.slurm.trace.requests import RESTRICTIONS, with_requests

NAMES_TO_LIST = 12
FORM = RequestForm("Options for sbatch", EXAMPLE)


def with_trial(trace: Trace, request: str, user: str | None) -> Trace:
    submission = _Submission(trace, parse(request), user)
    return added(trace, submission.job(), [], submission.notes)


def _known(name: str, what: str, names: Collection[str]) -> str:
    """In the trace's spelling."""
    if name in names:
        return name
    if found := [each for each in names if each.lower() == name.lower()]:
        return found[0]
    remedy = f"Choose one of: {listed(sorted(names), NAMES_TO_LIST)}" if names else "Leave it out"
    raise WhywaitError(f"The trace knows of no {what} {name!r}. {remedy}.")


class _Submission:
    def __init__(self, trace: Trace, options: Namespace, user: str | None) -> None:
        self._trace, self._options, self._access, self.notes = trace, options, Access(trace), list[str]()
        self._job: Row = dict.fromkeys(trace.jobs.columns) | {"user": user, "name": options.job_name}

    def job(self) -> Row:
        job, access = self._job, self._access
        job |= {"state": "PENDING", "exclusive": self._options.exclusive}
        job["tenant"] = self._account()
        own = own_jobs(self._trace, job)
        own = own.filter(tenant=job["tenant"])
        job["pool"] = self._partition(own)
        job["qos"] = self._qos(own)
        job["time_limit_s"] = self._time_limit(own)
        self._add_restrictions()
        width = self._add_size(own)
        pools = job["pool"].split("|") if job["pool"] else []
        refusals = {pool: why for pool in pools if (why := access.refusal(job, pool, width))}
        if pools and len(refusals) == len(pools):
            raise WhywaitError(f"Slurm would not run this job: {'; '.join(refusals.values())}. Change that.")
        self.notes += [f"One partition is left out, since {why}." for why in refusals.values()]
        job["pool"] = "|".join(pool for pool in pools if pool not in refusals) or None
        for pool in pools:
            if access.is_for_some_groups(pool) and pool not in offered(own["pool"]):
                self.notes.append(f"The user is taken to be in the AllowGroups of partition {pool}.")
        if not can_fit(self._trace, job, width=width):
            units = {"gpus": "GPUs", "cpus": "CPUs", "memory_gb": "GB"}
            size = ", ".join(f"{job[name]:g} {unit}" for name, unit in units.items() if job[name])
            size += f" on {width} node{'s' * (width > 1)}" if width else ""
            where = f" in partition {job['pool']}" if job["pool"] else ""
            raise WhywaitError(
                f"The nodes that this job may use{where} cannot hold {size}. Ask for less, or for others."
            )
        if plugins := access.conf.settings.get("jobsubmitplugins"):
            self.notes.append(f"The site's JobSubmitPlugins ({plugins}) are taken to leave the job as it is.")
        return access.derived(job)

    def _account(self) -> str:
        trace, user, asked = self._trace, self._job["user"], self._options.account
        associations = trace.quotas.filter(pl.col("qos").is_null()).drop_nulls(["tenant", "user"])
        used = trace.jobs.filter(user=user)["tenant"] if user else trace.jobs["tenant"]
        own = set(associations.filter(user=user)["tenant"]) if user and trace.format == "slurm" else set()
        if asked:
            every = {*trace.jobs["tenant"].unique(), *trace.quotas["tenant"].drop_nulls()}
            return _known(asked, f"account of {user} named" if own else "account", own or every)
        if user and trace.format == "slurm" and len(associations) and not own and used.is_empty():
            raise WhywaitError(
                f"{user} has no account on this cluster. Name another user, or an account (-A)."
            )
        if len(own) == 1:
            return str(own.pop())
        account = usual(used.filter(used.is_in(own)) if own else used) or min(own, default=None)
        account = account or usual(trace.jobs["tenant"])
        if account != DEFAULT_TENANT:
            self.notes.append(f"The account is taken to be {account}, the most used. Name another with -A.")
        return str(account)

    def _partition(self, own: pl.DataFrame) -> str | None:
        access = self._access
        if asked := self._options.partition:
            return "|".join(
                dict.fromkeys(_known(name, "partition", access.pools) for name in asked.split(","))
            )
        if defaults := [pool for pool in access.pools if access.setting(pool, "default").upper() == "YES"]:
            return defaults[-1]
        if access.conf.partitions:
            raise WhywaitError(
                f"The site has no default partition. Name one with -p: {listed(access.pools, NAMES_TO_LIST)}."
            )
        if pool := access.pools and (usual(own["pool"]) or usual(self._trace.jobs["pool"])):
            self.notes.append(f"The partition is taken to be {pool}, the most used. Name another with -p.")
        return pool or None

    def _qos(self, own: pl.DataFrame) -> str | None:
        jobs = self._trace.jobs
        if asked := self._options.qos:
            qos = _known(asked, "QOS", {*self._trace.qos["qos"], *jobs["qos"].drop_nulls().unique()})
            if qos not in own["qos"]:
                self.notes.append(f"The user is taken to have QOS {qos}, though none of their jobs had it.")
        else:
            here = pl.col("pool").eq_missing(self._job["pool"])
            found = (usual(each["qos"]) for each in (own.filter(here), own, jobs.filter(here), jobs))
            if qos := next(filter(None, found), ""):
                self.notes.append(f"The QOS is taken to be {qos}, the most used. Name another with -q.")
        if self._trace.format != "slurm":
            self._job["priority"] = usual(jobs.filter(qos=qos)["priority"] if qos else own["priority"])
        return qos or None

    def _time_limit(self, own: pl.DataFrame) -> int | None:
        pool, access = self._job["pool"], self._access
        if self._options.time is not None:
            return self._options.time or None
        if access.conf.partitions:
            return time_setting_s(access.setting(pool, "defaulttime")) or access.longest_s(pool)
        limit: int | None = usual(own["time_limit_s"]) or usual(self._trace.jobs["time_limit_s"])
        if limit:
            self.notes.append(f"The time limit is taken to be {time_text(limit)}. Name another with -t.")
        return limit

    def _add_restrictions(self) -> None:
        trace, job, options = self._trace, self._job, self._options
        names = ("constraint", "nodelist", "exclude")
        given = {f"--{name}": getattr(options, name) for name in (*names, "licenses")}
        texts = pl.DataFrame([given], dict.fromkeys([*given, "--exclusive", "licences", "id"], pl.String))
        unknown = pl.lit(None, pl.Int64)
        read = with_requests(texts.with_columns(node_count=unknown, asked_nodes=options.nodes or 1), Draft())
        job |= read.select(*RESTRICTIONS, "licences").row(0, named=True)
        for name, column in zip((*names, "licenses"), (*RESTRICTIONS, "licences"), strict=True):
            if getattr(options, name) and not job[column]:
                raise WhywaitError(
                    f"--{name}={getattr(options, name)} cannot be read, or binds only some of the job's "
                    "nodes, which whywait cannot foresee. Correct it, or leave it out."
                )
        nodes = set(trace.nodes["node"])
        for column in ("only_nodes", "without_nodes"):
            job[column] = "|".join(sorted(_known(n, "node", nodes) for n in parts(job[column]))) or None
        if unlisted := parts((job["constraint"] or "").replace("&", "|")) - {
            *offered(trace.nodes["features"])
        }:
            raise WhywaitError(
                f"No node of the trace has the feature {min(unlisted)!r}. Correct --constraint."
            )
        stock = dict(trace.quotas.filter(pl.col("tenant").is_null()).select("resource", "amount").iter_rows())
        for name, _, count in (each.partition(":") for each in sorted(parts(job["licences"]))):
            if (most := stock.get(f"licence:{name}")) is None:
                self.notes.append(f"The licence {name} is taken to be free, as the trace has no count of it.")
            elif int(count) > most:
                raise WhywaitError(f"The site has only {most:g} of the licence {name}. Ask for fewer.")
        if options.reservation:
            coming = trace.reservations.filter((pl.col("until_s") > trace.observed_until_s).fill_null(True))
            job["reservation"] = _known(options.reservation, "reservation", set(coming["reservation"]))
            self.notes.append(f"The user is taken to have access to the reservation {job['reservation']}.")

    def _default(self, *keys: str) -> tuple[str, int]:
        """The first of these that the partition sets, or else that the cluster does."""
        for settings in (self._access.conf.partitions.get((self._job["pool"] or "").split("|")[0], {}), None):
            for key in keys:
                text = (self._access.conf.settings if settings is None else settings).get(key, "")
                if 0 < (number := unsigned(text) or 0) < INFINITE:
                    return key, number
        return "", 0

    def _add_size(self, own: pl.DataFrame) -> int | None:
        """Gives the number of nodes, or None if Slurm may choose it."""
        job, options = self._job, self._options
        counts = [options.gpus, options.gpus_per_node, options.gpus_per_task]
        if len(types := {each[0] for each in counts if each and each[0]}) > 1:
            raise WhywaitError("The request names several GPU types. Name one.")
        for name in types:
            job["gpu_type"] = _known(name, "GPU type", offered(self._trace.nodes["gpu_type"]))
        total, per_node, per_task = (each[1] if each else 0 for each in counts)
        nodes, tasks = usable_nodes(self._trace, job), options.ntasks or total // (per_task or INFINITE)

        def needed(name: str, amount: float) -> int:
            return math.ceil(amount / max((node[name] or math.inf for node in nodes), default=math.inf)) or 1

        width = options.nodes or len(parts(job["only_nodes"])) or None
        if width and options.ntasks:  # sbatch takes no more nodes than tasks.
            width = min(width, options.ntasks)
        if not width and total and per_node:
            width = math.ceil(total / per_node)
        if not width and tasks and options.ntasks_per_node:
            width = math.ceil(tasks / options.ntasks_per_node)
        least = width or max(
            needed("cpus", tasks * (options.cpus_per_task or 1)), needed("gpus", total or tasks * per_task)
        )
        tasks = tasks or least * (options.ntasks_per_node or 1)
        width = width or (least if per_node or tasks == 1 else None)
        gpus = total or per_task * tasks or per_node * least
        if 0 < gpus < least:
            raise WhywaitError(f"The request has fewer GPUs than nodes ({least}). Ask for fewer nodes.")
        per_gpu = options.cpus_per_gpu or (0 if options.cpus_per_task else self._default("defcpupergpu")[1])
        cpus = max(per_gpu * gpus, tasks * (options.cpus_per_task or 1))
        job |= {"gpus": float(gpus), "cpus": float(cpus)}
        job["nodes"] = width if width and width > 1 and gpus % width == 0 else None
        job["memory_gb"] = self._memory_gb(own, least, nodes)
        if self._trace.format != "slurm" and not gpus and self._trace.jobs["gpus"].min():
            # Such a log counts its one resource, be it processors, as GPUs.
            job["gpus"] = float(cpus)
            self.notes.append(f"Every job of this trace has GPUs, so this one is taken to ask for {cpus}.")
        return width

    def _memory_gb(self, own: pl.DataFrame, width: int, nodes: list[Row]) -> float | None:
        job, options = self._job, self._options
        counts = {"defmempergpu": job["gpus"], "defmempercpu": job["cpus"], "defmempernode": width}
        asked = (options.mem_per_gpu, options.mem_per_cpu, options.mem)
        for count, each in zip(counts.values(), asked, strict=True):
            if each and count:
                return float(each * count)
        if 0 not in asked:
            key, mib = self._default(*(key for key in counts if counts[key]))
            if key:
                return float(counts[key] * mib / 1024)
            if not self._access.is_whole:
                per_cpu = usual((own["memory_gb"] / own["cpus"]).replace(math.inf, None).fill_nan(None))
                if per_cpu:
                    self.notes.append(
                        f"It is taken to need {per_cpu:.3g} GB for each CPU, as earlier jobs did."
                    )
                return float(per_cpu * job["cpus"]) if per_cpu else None
        sizes = [
            node["memory_gb"] for node in nodes if node["memory_gb"] and node["gpus"] >= job["gpus"] / width
        ]
        if sizes:
            self.notes.append("It gets all of a node's memory, taken as that of the smallest. See --mem.")
        return float(min(sizes) * width) if sizes else None
