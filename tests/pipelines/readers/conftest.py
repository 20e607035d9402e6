import logging
import textwrap

import polars as pl
import pytest

from whywait._errors import WhywaitError
from whywait._files.options import ReadOptions
from whywait._model.trace import TRACE_TABLES
from whywait._systems.reading import read_trace


def assert_invariants(trace):
    """What the stored model promises, checked row by row."""
    for table, schema in TRACE_TABLES.items():
        assert getattr(trace, table).schema == schema
    jobs = {job["job_id"]: job for job in trace.jobs.iter_rows(named=True)}
    assert len(jobs) == len(trace.jobs)
    for job in jobs.values():
        assert job["tenant"] is not None and job["exclusive"] is not None
        assert job["submit_s"] <= job["eligible_s"] <= trace.observed_until_s
        assert job["gpus"] >= 0 and (job["duration_s"] or 0) >= 0
        assert job["start_s"] is None or job["duration_s"] is not None
    for (job_id,), attempts in trace.attempts.group_by("job_id"):
        job, rows = jobs[job_id], attempts.to_dicts()
        assert [row["attempt"] for row in rows] == list(range(len(rows)))
        for row in rows[:-1]:
            assert row["end_s"] is not None and (row["start_s"], row["admitted_s"]) != (None, None)
        assert (job["eligible_s"], job["start_s"]) == (rows[0]["eligible_s"], attempts["start_s"].min())
        assert job["end_s"] == rows[-1]["end_s"]
        moments = [row[name] for row in rows for name in ("eligible_s", "admitted_s", "start_s", "end_s")]
        moments = [
            job["submit_s"],
            *(moment for moment in moments if moment is not None),
            trace.observed_until_s,
        ]
        assert moments == sorted(moments)
        kept = attempts.filter(pl.col("lost").ne_missing(True))
        ran = kept.select((pl.col("end_s").fill_null(trace.observed_until_s) - pl.col("start_s")).sum())
        assert ran.item() == (job["duration_s"] or 0)
    assert set(trace.placements["node"]) <= set(trace.nodes["node"])
    assert trace.placements.join(trace.attempts, on=["job_id", "attempt"], how="anti").is_empty()


class Files:
    """Writes a source into a folder, and reads it."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
        )
        return path

    def read(self, path=None, **options):
        trace = read_trace(path or self.folder, ReadOptions(**options))
        assert_invariants(trace)
        return trace

    def refusal(self, path=None, **options):
        with pytest.raises(WhywaitError) as caught:
            self.read(path, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    @staticmethod
    def notes(trace):
        return "\n".join(trace.assumptions["text"])


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path / "source")


@pytest.fixture
def warned(monkeypatch, caplog):
    """The warnings of the `whywait` logger, which the command line prints and does not pass on."""
    monkeypatch.setattr(logging.getLogger("whywait"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("whywait"), "propagate", True)
    return caplog


@pytest.fixture(scope="session")
def check_invariants():
    return assert_invariants
