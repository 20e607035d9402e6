"""The order of work: sacct's rows -> records -> runs -> jobs, on the site that the other files describe."""

import re

import polars as pl

from whywait._errors import WhywaitError
from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._systems.common.batch.edges import trim_end, trim_start
from whywait._systems.common.draft import Draft
from whywait._systems.slurm.conf import SlurmConf, time_setting_s
from whywait._systems.slurm.policy.preemption import requeue_hold_s
from whywait._systems.slurm.trace import jobcomp, sacct, sacct_json
from whywait._systems.slurm.trace.arrays import expand_arrays
from whywait._systems.slurm.trace.backlog import with_requeued
from whywait._systems.slurm.trace.barred import drop_barred
from whywait._systems.slurm.trace.false_records import drop_filled_in_types, drop_runaways
from whywait._systems.slurm.trace.file_kinds import HISTORY, Files, kind_of, sort_files
from whywait._systems.slurm.trace.gpu_shares import count_shares_as_gpus
from whywait._systems.slurm.trace.heterogeneous import join_components
from whywait._systems.slurm.trace.job_times import PARTITION_LIMIT
from whywait._systems.slurm.trace.jobs import add_jobs
from whywait._systems.slurm.trace.misfits import pin_misfits
from whywait._systems.slurm.trace.pending import listed_as_pending, pending_jobs
from whywait._systems.slurm.trace.placements import spread_over_nodes, to_placements
from whywait._systems.slurm.trace.queue import read_listed, running, with_listed
from whywait._systems.slurm.trace.records import read_records
from whywait._systems.slurm.trace.releases import with_array_limits
from whywait._systems.slurm.trace.repeats import end_vanished, merge_repeats
from whywait._systems.slurm.trace.requests import drop_contradicted, with_requests
from whywait._systems.slurm.trace.reservations import add_reservations, read_reservations
from whywait._systems.slurm.trace.runs import number_runs
from whywait._systems.slurm.trace.site import Site
from whywait._systems.slurm.trace.unlisted import with_unlisted_nodes

NO_GPU_ADVICE = (
    "No job in this export has a GPU. Slurm records GPUs only if slurm.conf has "
    "AccountingStorageTRES=gres/gpu, which needs slurmdbd, and only for jobs submitted after that is set. "
    "The export also needs the columns ReqTRES and AllocTRES."
)


def recognises(source: Source) -> bool:
    """Also for a source that has only Slurm's other files, so that `read` can say what is missing."""
    kinds = {kind_of(file) for file in source}
    return bool(kinds & set(HISTORY)) or "other" not in kinds


def read(source: Source, options: ReadOptions) -> Draft:
    files, draft = sort_files(source, options), Draft()
    for file in files["other"]:
        if not file.head.strip() or not re.search(r"[\r\n]", file.head):
            text = "is empty, or stops in its first line. If its export failed, run that again."
            draft.warn("files", f"{file.name} {text}")
    site = Site(source, files, options, draft)
    records = _read_sacct(files, source, options, draft)
    records, cluster = _one_cluster(records, source, site.conf, options, draft)
    until_s = records.select(pl.col("seen").max()).item()
    until_s = max([until_s, *(int(file.text()) for file in files["now"][-1:])])
    records = merge_repeats(expand_arrays(_with_partition_limits(records, site.conf), draft), draft)
    records = number_runs(count_shares_as_gpus(records, site.nodes, draft), draft)
    listed = read_listed(files["jobs"], options)
    records = drop_runaways(records, site.nodes, site.conf, running(listed), draft)
    records = drop_filled_in_types(records, site.nodes, draft)
    records = end_vanished(records, draft)

    held = spread_over_nodes(records, {node.name: node.gpus for node in site.nodes}, draft)
    nodes = site.listed_nodes()
    if options.nodes is None:
        nodes = with_unlisted_nodes(nodes, held, until_s, draft)
    records = join_components(records, draft)
    site.read_limits(cluster)
    records = with_requests(with_listed(records, listed), draft)
    records, barred = drop_barred(records, site.conf, _longest(site.conf), draft)
    records = with_requeued(records, site.cancels(), requeue_hold_s(site.conf), until_s, draft)
    records = with_array_limits(records, draft)
    add_jobs(records, until_s, draft)
    waiting = _with_partition_limits(listed_as_pending(listed[-1], site.nodes, draft), site.conf)
    draft.pending_jobs = site.with_qos(
        pending_jobs(records, barred, waiting, _longest(site.conf), until_s, draft)
    )
    del records
    if not (draft.jobs["gpus"] > 0).any():
        draft.assume("gpus", NO_GPU_ADVICE)

    draft.placements, draft.observed_until_s = to_placements(held), until_s
    draft.nodes = site.in_service(nodes, held, until_s, cluster)
    site.add_limits()
    cpus = {node.name: node.cpus for node in site.nodes}
    add_reservations(read_reservations(files, cluster, cpus, options, draft), draft)
    drop_contradicted(draft)
    pin_misfits(draft)
    if not files["sacct"] and not files["json"]:
        trim_start(draft, draft.attempts["end_s"].min())  # type: ignore[arg-type]
        trim_end(draft, jobcomp.REMEDY)
    draft.excluded = draft.excluded.unique(maintain_order=True)  # Exports may overlap.
    draft.notes = dict(sorted(draft.notes.items(), key=lambda note: note[1] is not None))  # counts last
    return draft


def _read_sacct(files: Files, source: Source, options: ReadOptions, draft: Draft) -> pl.DataFrame:
    exports = [
        *((sacct.batches(file, options, draft), f"{file.label}, line") for file in files["sacct"]),
        *((sacct_json.batches(file), f"{file.label}, job") for file in files["json"]),
        *((jobcomp.batches(file, draft), f"{file.label}, line") for file in files["jobcomp"]),
    ]
    batches = [
        batch.with_columns(export=number)
        for number, (rows, place) in enumerate(exports)
        for batch in read_records(rows, place, options, draft)
    ]
    if not exports:
        raise WhywaitError(
            f"{source.path} holds no output of sacct. Export the jobs with `sacct -a -X -D -P -S DATE -o "
            "JobID,User,Account,Partition,State,Submit,Eligible,Start,End,ReqTRES,AllocTRES,NodeList`."
        )
    if not any(batch.height for batch in batches):
        raise WhywaitError(
            f"{source.path} holds no jobs. Run sacct with -a, for all users, and with -S and -E around a "
            "period in which jobs ran."
        )
    records = pl.concat(batches)
    revoked = records["state"].eq_missing("REVOKED")
    draft.add_excluded(records.filter(revoked)["id"], "it is a federation's copy of a job that ran elsewhere")
    return records.filter(~revoked) if revoked.any() else records


def _one_cluster(
    records: pl.DataFrame, source: Source, conf: SlurmConf, options: ReadOptions, draft: Draft
) -> tuple[pl.DataFrame, str | None]:
    names = sorted(records["cluster"].drop_nulls().unique())
    own = conf.settings.get("clustername", "").lower()
    chosen = options.cluster or (names[0] if len(names) == 1 else own) or None
    if names and chosen not in names:
        raise WhywaitError(
            f"{source.path} holds jobs of these clusters: {', '.join(names[:20])}. Choose one with --cluster."
        )
    if len(names) > 1:
        is_other = (records["cluster"] != chosen).fill_null(False)
        others = records.filter(is_other).select(pl.format("{}:{}", "cluster", "id")).to_series()
        draft.add_excluded(others, f"it belongs to another cluster than {chosen}")
        records = records.filter(~is_other)
    return records.drop("cluster"), chosen


def _longest(conf: SlurmConf) -> pl.Expr:
    """The MaxTime of a record's partition."""
    longest = {name: time_setting_s(given.get("maxtime", "")) for name, given in conf.partitions.items()}
    return pl.col("partition").cast(pl.String).replace_strict(longest, default=None, return_dtype=pl.Int64)


def _with_partition_limits(records: pl.DataFrame, conf: SlurmConf) -> pl.DataFrame:
    return records.with_columns(
        limit=pl.when(pl.col("limit") == PARTITION_LIMIT).then(_longest(conf)).otherwise("limit")
    )
