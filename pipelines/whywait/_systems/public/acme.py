"""Shanghai AI Lab's Acme traces, Seren and Kalos: one job log each."""

import polars as pl

from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.sheet import Sheet, has_columns
from whywait._files.source import Source, choose_cluster
from whywait._files.times import Clock
from whywait._systems.common.cuts import note_cuts
from whywait._systems.common.draft import Draft
from whywait._systems.common.run_times import IS_OVER, estimate_run_times
from whywait._systems.common.system import System
from whywait._systems.public.catalog import CREDITS

COLUMNS = ("job_id", "gpu_num", "state", "submit_time", "start_time", "end_time")


def _is_log(file: SourceFile) -> bool:
    is_named = file.stem in ("trace_seren", "trace_kalos")
    return has_columns(file, ("gpu_num",) if is_named else ("job_id", "gpu_num", "type", "gpu_time"))


def recognises(source: Source) -> bool:
    return any(map(_is_log, source))


def read(source: Source, options: ReadOptions) -> Draft:
    logs = list(filter(_is_log, source)) or [source.require("trace_seren.csv", _is_log)]
    log = choose_cluster([(file.stem.removeprefix("trace_"), file) for file in logs], options.cluster)
    sheet, clock = Sheet.read(log, COLUMNS, options), Clock(options)
    sheet.require(*COLUMNS)
    submit, start, end = (sheet.time(name, clock) for name in ("submit_time", "start_time", "end_time"))
    end = end.fill_null(sheet.time("fail_time", clock)).fill_null(sheet.time("stop_time", clock))
    jobs = {
        "job_id": sheet.text("job_id"),
        "tenant": sheet.text("user"),
        "user": sheet.text("user"),
        "gpus": sheet.number("gpu_num"),
        "cpus": sheet.number("cpu_num"),
        "node_count": sheet.whole("node_num").replace(0, None),
        "state": sheet.text("state"),
        "submit_s": submit,
        "start_s": start,
        "end_s": end,
        "duration_s": end - start,
    }
    draft = Draft(pl.DataFrame(jobs), credit=CREDITS["acme"], calendar=bool(clock.calendar))
    endless, began = IS_OVER & pl.col("end_s").is_null(), pl.col("start_s")
    draft.exclude(endless & began.is_null(), "it never started, and when it left is not recorded")
    estimate_run_times(draft, endless, began)
    # Kalos counts the wait into its `duration`.
    text = "Jobs whose stated duration is not end_time less start_time, which is used instead"
    draft.assume_for(int((sheet.duration("duration") != end - start).sum()), "run times", text)
    draft.assume("tenants", "The trace has no teams or quotas, so each user is a tenant without a limit.")
    if clock.used_zone and not options.timezone:
        draft.assume("times", "Times without an offset are read as UTC. Name another zone with --timezone.")
    note_cuts(draft, source)
    return draft


SYSTEM = System(recognises, read)
