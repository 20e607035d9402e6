"""sacct's rows as typed records: one for each run of a job, and for each wait that led to none."""

from collections.abc import Callable, Iterable

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.numbers import Fail, refuse
from whywait._files.options import ReadOptions
from whywait._systems.common.draft import Draft
from whywait._systems.slurm.hostlist import count_hosts
from whywait._systems.slurm.trace.job_times import JobTimes
from whywait._systems.slurm.trace.options import read_options
from whywait._systems.slurm.trace.table import with_absent
from whywait._systems.slurm.trace.tres import (
    amount,
    memory_gb,
    node_counts,
    per_distinct,
    read_gres,
    read_tres,
)

# fmt: off
_SPELLED = (
    "JobID", "JobIDRaw", "JobName", "Cluster", "User", "UID", "Account", "Partition", "QOS", "State",
    "Reservation", "Submit", "Eligible", "Start", "End", "Elapsed", "ElapsedRaw", "Suspended", "Timelimit",
    "TimelimitRaw", "ReqTRES", "AllocTRES", "ReqGRES", "AllocGRES", "ReqNodes", "NNodes", "AllocNodes",
    "ReqCPUS", "NCPUS", "AllocCPUS", "ReqMem", "NodeList", "Constraints", "SubmitLine", "Reason",
)
# fmt: on
COLUMNS = {name.lower(): name for name in _SPELLED}

_LABELS = ("cluster", "user", "account", "partition", "qos", "state", "gpu_type", "held_type")
_STEP = r"^\d+(?:_\d+)?(?:\+\d+)?\.\w"
_PER_CPU_FLAG_GB = 2**21  # old versions let this bit show in ReqMem


def read_records(
    batches: Iterable[pl.DataFrame], place: str, options: ReadOptions, draft: Draft
) -> list[pl.DataFrame]:
    """`place` names the file and what its `line` column counts."""
    times = JobTimes(options)
    records = []
    for batch in batches:
        rows = _job_rows(batch, place.rpartition("/")[2], draft)
        if rows.is_empty():
            continue

        def fail_in(column: str, lines: pl.Series = rows["line"]) -> Fail:
            return lambda row, why: WhywaitError(f"{place} {lines[row]}, column {COLUMNS[column]}: {why}")

        _check_node_lists(rows["nodelist"], fail_in("nodelist"))
        timed = _labels(rows).hstack(_timed(rows, times.read(rows, fail_in), batch.columns))
        record = timed.hstack(_resources(rows, timed["start"].is_not_null(), fail_in, draft))
        draft.add_excluded(record.filter(pl.col("submit").is_null())["id"], "it has no submit time")
        records.append(record.drop_nulls("submit").cast(dict.fromkeys(_LABELS, pl.Categorical)))
    if times.clock.assumed_zone:
        draft.assume(
            "time zone", "sacct's times carry no zone, and were read as UTC; --timezone sets another."
        )
    return records


def _job_rows(batch: pl.DataFrame, place: str, draft: Draft) -> pl.DataFrame:
    rows = with_absent(batch, COLUMNS).with_columns(id=pl.coalesce("jobid", "jobidraw", pl.lit("")))
    is_step, is_nameless = rows["id"].str.contains(_STEP), ~rows["id"].str.contains("[0-9]")
    draft.assume_for(
        is_step.sum(), "rows", "Rows of job steps, which run inside their job's allocation, skipped"
    )
    odd = pl.any_horizontal(pl.col("jobname", "user", "account").str.contains(r"\\x[89a-f][0-9a-f]"))
    text = "Rows with a name that is not UTF-8, whose odd bytes are written like \\xe9"
    draft.assume_for(rows.select(odd.sum()).item(), "names", text)
    draft.add_excluded([f"{place} {line}" for line in rows["line"].filter(is_nameless)], "it has no job id")
    return rows.filter(~is_step & ~is_nameless)


def _labels(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(
        "id",
        "cluster",
        "account",
        "qos",
        name="jobname",
        user=pl.coalesce("user", "uid"),
        partition=pl.col("partition").str.replace_all(",", "|", literal=True),
        state=pl.col("state").str.extract(r"^(\S+)").str.to_uppercase(),
        reservation=pl.col("reservation").cast(pl.Categorical),
        reason=pl.col("reason").cast(pl.Categorical),
        raw_id=pl.col("jobid").is_null(),
        nodelist=pl.col("nodelist").replace("None assigned", None).cast(pl.Categorical),
    ).hstack(_options(rows))


def _options(rows: pl.DataFrame) -> pl.DataFrame:
    stated = pl.coalesce(rows["constraints"], "--constraint").alias("--constraint")
    return read_options(rows["submitline"]).with_columns(stated).cast(pl.Categorical)


def _timed(rows: pl.DataFrame, times: pl.DataFrame, given: list[str]) -> pl.DataFrame:
    """A null `start` means that it never ran, a null `eligible` that it was still held."""
    state, start, end = pl.col("state").str.to_uppercase(), pl.col("start"), pl.col("end")
    # Old versions give a job that was cancelled in the queue a start, equal to its end.
    gave_up = state.str.starts_with("CANCELLED") & (start == end) & pl.col("nodelist").is_null()
    never_ran = (pl.col("nodelist") == "None assigned") | (state == "PENDING") | gave_up
    seen = start + pl.col("elapsed") + pl.col("suspended").fill_null(0)
    if "end" not in given:
        end = pl.when(~state.is_in(["RUNNING", "SUSPENDED", "PENDING"]).fill_null(False)).then(seen)
    return times.hstack(rows.select("state", "nodelist")).select(
        "submit",
        "limit",
        "eligible",
        has_eligible="eligible" in given,
        start=pl.when(~never_ran.fill_null(False)).then(start),
        end=end,
        # A running job's elapsed time tells when the export was made.
        seen=pl.max_horizontal("submit", pl.when(state != "PENDING").then(start), pl.coalesce(end, seen)),
        suspended=pl.col("suspended") > 0,
    )


def _resources(
    rows: pl.DataFrame, started: pl.Series, fail_in: Callable[[str], Fail], draft: Draft
) -> pl.DataFrame:
    """What a run held, or else what the job asked for: the request alone understates `--exclusive`."""
    asked = read_tres(rows["reqtres"], fail_in("reqtres"))
    held = read_tres(rows["alloctres"], fail_in("alloctres"))
    older = _older_columns(rows, fail_in)

    def either(name: str) -> pl.Series:
        first, second = held[name].zip_with(started, asked[name]), asked[name].fill_null(held[name])
        return first.fill_null(second).fill_null(older[name]) if name in older else first.fill_null(second)

    draft.assume_for(
        (started & (held["gpus"] > asked["gpus"])).sum(),
        "requests",
        "Runs that held more GPUs than they asked for (as with --exclusive), counted at what they held",
    )
    resources = pl.DataFrame([either(name) for name in ("gpus", "shards", "mps", "cpus", "memory_gb")])
    return resources.with_columns(
        billing=either("billing"),
        licences=either("licences").cast(pl.Categorical),
        gpu_type=asked["gpu_type"].fill_null(older["gpu_type"]),
        held_type=held["gpu_type"],
        typed_only=asked["gpu_type"].is_not_null() & ~rows["reqtres"].str.contains("gres/gpu=", literal=True),
        asked_nodes=asked["nodes"].fill_null(older["asked_nodes"]),
        node_count=held["nodes"].fill_null(older["nodes"]),
    )


def _older_columns(rows: pl.DataFrame, fail_in: Callable[[str], Fail]) -> pl.DataFrame:
    """The same facts from the columns that came before TRES."""
    asked, held = (per_distinct(rows[name], _gres_gpus) for name in ("reqgres", "allocgres"))
    counts = rows.select(amount(pl.col(name)).alias(name) for name in ("nnodes", "allocnodes", "reqnodes"))
    rows = rows.with_columns(node_counts(count, rows[count.name], fail_in(count.name)) for count in counts)
    nodes = pl.coalesce(counts.columns)
    cpus = pl.coalesce(amount(pl.col(name)).replace(0, None) for name in ("alloccpus", "ncpus", "reqcpus"))
    memory, per = memory_gb(pl.col("reqmem").str.strip_chars_end("cn")), pl.col("reqmem").str.tail(1)
    times = pl.when(per == "c").then(cpus).when(per == "n").then(nodes).otherwise(1)
    return rows.select(
        gpus=pl.coalesce(held["gpus"].replace(0, None), asked["gpus"] * nodes.fill_null(1)),
        gpu_type=asked["gpu_type"],
        cpus=cpus,
        memory_gb=pl.when(memory.is_between(0, _PER_CPU_FLAG_GB, closed="none")).then(memory * times),
        nodes=nodes,
        asked_nodes="reqnodes",
    )


def _gres_gpus(distinct: pl.Series) -> pl.DataFrame:
    rows = [(counts.get("gpu", 0), "|".join(types) or None) for counts, types in map(read_gres, distinct)]
    return pl.DataFrame(rows, schema={"gpus": pl.Float64, "gpu_type": pl.String}, orient="row")


def _check_node_lists(lists: pl.Series, fail: Fail) -> None:
    for hostlist in lists.filter(lists.str.contains("[^A-Za-z0-9_.-]")).unique(maintain_order=True):
        try:
            count_hosts(hostlist)
        except ValueError as error:
            refuse(lists, lists == hostlist, fail, str(error))
