"""Small exports, as Slurm's commands print them."""

import pytest

from whywait._errors import WhywaitError
from whywait._files.options import ReadOptions
from whywait._systems.reading import read_trace

T0 = 1_767_225_600  # 2026-01-01T00:00:00Z
TIMES = ("Submit", "Eligible", "Start", "End")
SINFO = "g1|gpu*|64|512000|gpu:a100:8|idle\ng2|gpu*|64|512000|gpu:a100:8(S:0-1)|mixed\n"


def job(job_id, gpus=1, **changes):
    """A row of sacct. Times that are numbers count from T0."""
    tres = f"cpu=4,gres/gpu={gpus},mem=8G,node=1"
    row = {"JobID": job_id, "JobName": "train", "User": "ann", "Account": "red", "Partition": "gpu"}
    row |= {"QOS": "normal", "State": "COMPLETED", "Submit": 0, "Eligible": 0, "Start": 10, "End": 110}
    row |= {"ReqTRES": tres, "AllocTRES": tres, "NodeList": "g1"} | changes
    return {name: str(T0 + v if name in TIMES and isinstance(v, int) else v) for name, v in row.items()}


def pending(job_id, gpus=1, **changes):
    waiting = {"State": "PENDING", "Start": "Unknown", "End": "Unknown", "AllocTRES": ""}
    return job(job_id, gpus, **waiting | {"NodeList": "None assigned"} | changes)


def sacct(*rows, columns=None, separator="|", end="\n"):
    columns = columns or list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, *([row.get(name, "") for name in columns] for row in rows)]
    return "".join(separator.join(line) + end for line in lines)


def read(folder, *texts, named=None, **options):
    """The trace of files whose names say nothing of their content."""
    for name, text in ({f"file{index}": text for index, text in enumerate(texts)} | (named or {})).items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_trace(folder, ReadOptions(**options))


def refusal(folder, *texts, **options):
    with pytest.raises(WhywaitError) as raised:
        read(folder, *texts, **options)
    return str(raised.value)


def rows(frame, *columns):
    """With times counted from T0."""
    moments = {"submit_s", "eligible_s", "start_s", "end_s", "from_s", "until_s"}
    return frame.select(frame[name] - T0 if name in moments else name for name in columns).rows()


def assumed(trace):
    return "\n".join(trace.assumptions["text"])
