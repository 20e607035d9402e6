"""Shanghai AI Lab's Acme traces, Seren and Kalos: one job log each."""

import polars as pl

from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.sheet import Sheet, has_columns
from whywait._files.source import Source
from whywait._files.times import Clock
from whywait._systems.common.draft import ASSUMED_UTC, Draft
from whywait._systems.common.run_times import estimate_run_times
from whywait._systems.common.system import System, any_file
from whywait._systems.public.catalog import CREDITS
from whywait._systems.public.helios import IS_OVER, requests

COLUMNS = ("job_id", "gpu_num", "state", "submit_time", "start_time", "end_time")


def _is_log(file: SourceFile) -> bool:
    is_named = file.stem in ("trace_seren", "trace_kalos")
    return has_columns(file, ("gpu_num",) if is_named else ("job_id", "gpu_num", "type", "gpu_time"))


def read(source: Source, options: ReadOptions) -> Draft:
    log = source.job_log(
        "trace_seren.csv", _is_log, lambda file: file.stem.removeprefix("trace_"), options.cluster
    )
    sheet, clock = Sheet.read(log, COLUMNS, options), Clock(options)
    sheet.require(*COLUMNS)
    submit, start, end = (sheet.time(name, clock) for name in ("submit_time", "start_time", "end_time"))
    end = end.fill_null(sheet.time("fail_time", clock)).fill_null(sheet.time("stop_time", clock))
    jobs = requests(sheet).with_columns(
        tenant="user", submit_s=submit, start_s=start, end_s=end, duration_s=end - start
    )
    draft = Draft(jobs, credit=CREDITS["acme"], calendar=bool(clock.calendar))
    endless, began = IS_OVER & pl.col("end_s").is_null(), pl.col("start_s")
    draft.exclude(endless & began.is_null(), "it never started, and when it left is not recorded")
    estimate_run_times(draft, endless, began)
    # Kalos counts the wait into its `duration`.
    text = "Jobs whose stated duration is not end_time less start_time, which is used instead"
    draft.assume_for((sheet.duration("duration") != end - start).sum(), "run times", text)
    draft.assume("tenants", "The trace has no teams or quotas, so each user is a tenant without a limit.")
    if clock.assumed_zone:
        draft.assume("times", ASSUMED_UTC)
    return draft


SYSTEM = System(any_file(_is_log), read)
