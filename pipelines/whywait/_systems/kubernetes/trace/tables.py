"""Jobs as the tables of a draft."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from whywait._model.queue import BACKING_OFF
from whywait._model.trace import ATTEMPTS, EXCLUDED, GROUPS, JOBS, PENDING_JOBS, PLACEMENTS, STATEMENTS
from whywait._systems.common.draft import Draft
from whywait._systems.common.run_times import with_assumed_run_times
from whywait._systems.kubernetes.api.kueue import Workload
from whywait._systems.kubernetes.trace.attempts import PREEMPTOR
from whywait._systems.kubernetes.trace.jobs import Job
from whywait._systems.kubernetes.trace.statements import settled
from whywait._systems.kubernetes.trace.stays import Attempt

Row = dict[str, Any]
ALIKE = {"with the same tenant and GPUs": ("tenant", "gpus"), "with the same tenant": ("tenant",)}
_RUNS = pl.Schema(
    dict.fromkeys(("ran", "longest", "last_start", "last_end", "limit", "released", "eligible"), pl.Int64())
    | {"last_lost": pl.Boolean()}
)


def frame(rows: Sequence[Mapping[str, Any]], schema: pl.Schema) -> pl.DataFrame:
    return pl.DataFrame({name: [row.get(name) for row in rows] for name in schema}, schema, strict=False)


def _ids(jobs: Sequence[Job]) -> list[str]:
    uses: Counter[str] = Counter()
    ids = []
    for job in jobs:
        name = f"{job.source.namespace}/{job.source.name}"
        uses[name] += 1
        ids.append(name if uses[name] == 1 else f"{name}#{uses[name]}")
    return ids


def _runs(job: Job, now: int) -> Row:
    """What the estimate of an unfinished job's run time reads. One that is on hold takes no part."""
    last = job.attempts[-1]
    lengths = [((a.end_s or now) - a.start_s, a.lost) for a in job.attempts if a.start_s is not None]
    return {
        "ran": sum(seconds for seconds, lost in lengths if not lost),
        "longest": max((seconds for seconds, _ in lengths), default=0),
        "last_start": last.start_s,
        "last_end": last.end_s,
        "last_lost": last.lost,
        "limit": job.columns.get("time_limit_s"),
        "eligible": None if job.columns["state"] in ("OnHold", "Deactivated") else last.eligible_s,
    }


def _placements(attempt: Attempt) -> list[Row]:
    """Pods that came and went with their attempt need no times of their own."""
    is_plain = all(s.since == attempt.start_s and s.until in (None, attempt.end_s) for s in attempt.stays)
    return [
        {"node": stay.node, "gpus": stay.gpus, "inferred": stay.inferred}
        | ({} if is_plain else {"from_s": stay.since, "until_s": stay.until})
        for stay in attempt.stays
    ]


def draft_of(jobs: Sequence[Job], now: int) -> Draft:
    rows, groups, attempts, placements, statements, excluded = [], [], [], [], [], []
    ids, backing_off = _ids(jobs), []
    by_uid = {job.source.uid: name for job, name in zip(jobs, ids, strict=True)}
    for job, name in zip(jobs, ids, strict=True):
        key: Row = {"job_id": name}
        if job.excluded:
            excluded.append(key | {"reason": job.excluded})
            continue
        times = {"submit_s": job.source.created, "eligible_s": job.attempts[0].eligible_s}
        rows.append(key | times | job.columns | {"end_s": job.attempts[-1].end_s} | _runs(job, now))
        if (
            isinstance(job.source, Workload)
            and job.source.active
            and (job.source.requeue_at or 0) > now
            and job.attempts[-1].end_s is None
        ):
            backing_off.append(
                key | {"hold": "begin_time", "hold_reason": BACKING_OFF, "released_s": job.source.requeue_at}
            )
        groups += [key | group for group in job.groups]
        for each in settled(job.statements, job.attempts, now):
            message = PREEMPTOR.sub(lambda found: by_uid.get(found[1], "another workload"), each.message)
            statements.append(
                key | each._asdict() | {"message": message or None, "speaker": each.speaker or None}
            )
        for number, attempt in enumerate(job.attempts):
            step = key | {"attempt": number}
            attempts.append(step | vars(attempt) | {"preemptor": by_uid.get(attempt.preemptor or "-")})
            placements += [step | row for row in _placements(attempt)]
    draft = Draft(
        groups=frame(groups, GROUPS),
        attempts=frame(attempts, ATTEMPTS),
        placements=frame(placements, PLACEMENTS),
        statements=frame(statements, STATEMENTS).sort("job_id", "from_s", maintain_order=True),
        pending_jobs=frame(backing_off, PENDING_JOBS),
        excluded=frame(excluded, EXCLUDED),
        observed_until_s=now,
    )
    draft.jobs = with_assumed_run_times(frame(rows, pl.Schema({**JOBS, **_RUNS})), draft, ALIKE).select(*JOBS)
    return draft
