"""Jobs' ads as runs. An ad tells of its job's latest run, and sums up those before; an epoch has one run."""

from collections.abc import Iterator

import polars as pl

from whywait._files.file import SourceFile
from whywait._model.tables import conform
from whywait._systems.common.batch.files import Damage
from whywait._systems.common.batch.runs import END, ID, RUNS, START, SUBMIT, Label
from whywait._systems.common.batch.values import amount, moment, whole
from whywait._systems.common.draft import Draft
from whywait._systems.htcondor.ads import ads, is_json, machine_of

ATTRIBUTES = (
    "ClusterId", "ProcId", "GlobalJobId", "Owner", "AcctGroup", "AccountingGroup", "JobBatchName",
    "JobStatus", "LastJobStatus", "QDate", "JobMaterializeDate", "StageInFinish", "EnteredCurrentStatus",
    "JobStartDate", "JobCurrentStartDate", "CompletionDate", "EpochWriteDate", "EpochAdType", "ServerTime",
    "RemoteWallClockTime", "NumShadowStarts", "NumHolds", "LastHoldReasonCode", "RemoteHost",
    "RequestGPUs", "GPUsProvisioned", "RequestCpus", "CpusProvisioned", "RequestMemory", "MemoryProvisioned",
    "JobUniverse", "LastRemoteHost", "MaxHosts", "RequireGPUs", "GPUsMinMemory", "AllowedJobDuration",
)  # fmt: skip
IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING, SUSPENDED = range(1, 8)
_STATES = dict(enumerate(("idle", "running", "removed", "completed", "held", "running", "suspended"), 1))
_ON_A_SLOT = [RUNNING, TRANSFERRING, SUSPENDED]
_WITHOUT_SLOTS, _PARALLEL = [7, 9, 12], 11  # universes: scheduler, grid and local
_SPOOLING = 16  # as the reason for a hold

# `holds`: how often it had been held by then. `summed`: how many earlier runs the row stands for.
ROWS = pl.Schema({**RUNS, "schedd": Label, "holds": pl.Int64(), "summed": pl.Int64(), "now": pl.Int64()})


def rows_of(file: SourceFile, draft: Draft) -> Iterator[pl.DataFrame]:
    damage = Damage(file, "an HTCondor job", draft, "record" if is_json(file) else "line")
    needed = {name: whole(pl.col(name.lower())) for name in ("ClusterId", "ProcId", "JobStatus")}
    for batch in ads(file, [name.lower() for name in ATTRIBUTES]):
        batch = batch.filter(pl.col("epochadtype").is_null() | (pl.col("epochadtype") == "EPOCH"))
        rows = damage.sound(batch, needed | {"QDate": moment(pl.col("qdate"))})
        rows = rows.with_columns(job_id=pl.format("{}.{}", "clusterid", "procid"))
        aside = whole(pl.col("jobuniverse")).is_in(_WITHOUT_SLOTS).fill_null(False)
        draft.add_excluded(rows.filter(aside)["job_id"], "its universe takes no slot of the pool")
        yield from _runs(_typed(rows.filter(~aside)))
    damage.report()


def _typed(rows: pl.DataFrame) -> pl.DataFrame:
    def got(resource: str) -> pl.Expr:
        """A request may be an expression, whose value shows only in what the job was given."""
        return pl.coalesce(amount(pl.col(f"request{resource}")), amount(pl.col(f"{resource}provisioned")))

    workers = (
        pl.when(whole(pl.col("jobuniverse")) == _PARALLEL)
        .then(whole(pl.col("maxhosts")))
        .fill_null(1)
        .clip(1, 10**7)
    )
    asks = pl.col("requestgpus")
    group = pl.coalesce("acctgroup", pl.col("accountinggroup").str.extract(r"^(.+)\.[^.]*$"))
    required = pl.col("requiregpus").str.replace_all("\\", "", literal=True)
    required = pl.when(~required.str.contains(r"\|\||!\s*\(")).then(required)
    least = required.str.extract(r"(?i)GlobalMemoryMb *>=? *([0-9]+)")
    spooled = (whole(pl.col("lastholdreasoncode")) == _SPOOLING).fill_null(False)
    holds = pl.coalesce(whole(pl.col("numholds")), pl.col("lastholdreasoncode").is_not_null().cast(pl.Int64))
    return rows.select(
        ID,
        *(
            moment(pl.col(name)).alias(name)
            for name in ("enteredcurrentstatus", "completiondate", "epochwritedate")
        ),
        schedd=pl.col("globaljobid").str.split("#").list.first().cast(Label),
        name=pl.col("jobbatchname").cast(Label),
        user=pl.col("owner").cast(Label),
        tenant=group.str.to_lowercase().cast(Label),
        gpus=workers * pl.when(asks.is_null()).then(0).otherwise(got("gpus")),
        # A claim is used again for its user's next job, which may need less than its slot has.
        given=workers * amount(pl.col("gpusprovisioned")),
        cpus=workers * got("cpus"),
        memory_gb=workers * got("memory") / 1024,
        gpu_type=required.str.extract(r'(?i)DeviceName *=\??= *"([^"|]+)').cast(Label),
        gpu_memory_gb=pl.coalesce(amount(pl.col("gpusminmemory")), amount(least)) / 1024,
        limit=whole(pl.col("allowedjobduration")),
        submit=moment(pl.col("qdate")),
        eligible=pl.max_horizontal(moment(pl.col("jobmaterializedate")), moment(pl.col("stageinfinish"))),
        status=whole(pl.col("jobstatus")),
        before=whole(pl.col("lastjobstatus")).fill_null(0),
        first=moment(pl.col("jobstartdate")),
        latest=pl.coalesce(moment(pl.col("jobcurrentstartdate")), moment(pl.col("jobstartdate"))),
        wall=whole(pl.col("remotewallclocktime")).fill_null(0),
        starts=whole(pl.col("numshadowstarts")).fill_null(1),
        holds=(holds - spooled.cast(pl.Int64)).clip(0),
        hosts=pl.when(workers == 1).then(machine_of(pl.coalesce("remotehost", "lastremotehost"))).cast(Label),
        now=moment(pl.col("servertime")),
    )


def _runs(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    status, before, since = pl.col("status"), pl.col("before"), pl.col("enteredcurrentstatus")
    first, latest, wall, starts = (pl.col(name) for name in ("first", "latest", "wall", "starts"))
    is_epoch, left = pl.col("epochwritedate").is_not_null(), status.is_in([REMOVED, COMPLETED])
    on_slot = is_epoch | status.is_in([*_ON_A_SLOT, COMPLETED]) | (left & before.is_in(_ON_A_SLOT))
    is_held = (status == HELD) | (left & (before == HELD))
    # An idle job that came from a hold shows when.
    released = (status == IDLE) & (before == HELD)
    rows = rows.with_columns(
        start=pl.when(on_slot).then(latest),
        end=pl.coalesce(
            "epochwritedate", pl.when(left).then(pl.coalesce("completiondate", since, latest, SUBMIT))
        ),
        state=pl.when(~is_epoch).then(status.replace_strict(_STATES, default=None)).cast(Label),
    )
    yield conform(
        rows.with_columns(
            eligible=pl.when(released).then(since).otherwise("eligible"),
            held=is_held & START.is_null(),
            holds=pl.when(~released).then("holds"),
        ),
        ROWS,
    )
    # The wall time is added to when a run is over.
    earlier = wall - pl.when(left & ~is_epoch).then(END - START).fill_null(0)
    count = (starts - START.is_not_null().cast(pl.Int64)).clip(1)
    yield conform(
        rows.filter(~is_epoch, first.is_not_null(), first.ne_missing(START)).with_columns(
            start=first,
            end=pl.min_horizontal(first + earlier.clip(0), pl.coalesce(START, since)),
            hosts=pl.when(START.is_null(), count == 1).then("hosts"),
            given=pl.when(START.is_null(), count == 1).then("given"),
            summed=count,
            holds=None,
            again=True,
        ),
        ROWS,
    )


def merged(rows: pl.DataFrame, draft: Draft) -> pl.DataFrame:
    """Epochs take the place of the sum of a job's earlier runs, and a run that follows a hold is marked."""
    if rows["schedd"].drop_nulls().n_unique() > 1:
        draft.assume(
            "job ids", "The jobs are of several access points, so each id ends in the number of its own."
        )
        place = pl.col("schedd").cast(pl.String).rank("dense")
        rows = rows.with_columns(job_id=pl.coalesce(pl.format("{}.{}", ID, place), ID))
    summed, holds, job = pl.col("summed"), pl.col("holds"), (ID, SUBMIT)
    is_involved = ID.is_in(
        rows.filter(summed.is_not_null() | (holds > 0) | pl.col("state").is_null())["job_id"].implode()
    )
    plain, rest = rows.filter(~is_involved), rows.filter(is_involved)
    # Of an epoch and an ad that tell of one run, the ad is the later.
    rest = rest.sort(
        *job, START, summed.is_null(), pl.col("state").is_not_null(), nulls_last=True, maintain_order=True
    )
    has_epoch = (summed.is_null() & END.is_not_null()).any().over(*job, START)
    rest = rest.filter(summed.is_null() | ~has_epoch)
    rest = rest.with_columns(
        again=pl.col("again").fill_null(False)
        | ((END.is_not_null()) & START.is_not_null() & START.is_null().any().over(job))
    )
    rest = rest.sort(*job, START, END.is_not_null(), nulls_last=True, maintain_order=True).unique(
        ["job_id", "submit", "start"], keep="last", maintain_order=True
    )
    is_last = pl.int_range(pl.len()).over(job) == pl.len().over(job) - 1
    # A wait that an older listing shows may since have ended in a run.
    is_stale = (
        START.is_null() & END.is_null() & pl.col("state").is_in(["completed", "removed"]).any().over(job)
    )
    rest = rest.filter(~is_stale).with_columns(again=pl.col("again") & ~is_last)
    after_hold = (holds > holds.forward_fill().shift().over(job).fill_null(0)).fill_null(False)
    then_held = (
        (after_hold | pl.col("held").fill_null(False) | (holds.is_null() & summed.is_null()))
        .shift(-1)
        .over(job)
    )
    text = (
        "Jobs with several earlier runs, read as one of their total length. `condor_history -epochs` has each"
    )
    draft.assume_for((rest["summed"] > 1).sum(), "requeues", text)
    rest = rest.with_columns(
        preempted=~is_last & ~then_held, after_hold=after_hold & ~pl.col("held").fill_null(False)
    )
    return pl.concat([plain.with_columns(after_hold=False), rest])
