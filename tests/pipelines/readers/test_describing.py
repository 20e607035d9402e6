import gzip
import json

import pytest

from whywait._errors import WhywaitError
from whywait._readers import describe
from whywait._readers.describing import Description

SACCT = "JobID|Cluster|Account|Submit|Start|End\n1|lab|red|1767225600|1767225610|1767225710\n"
JSON = json.dumps({"jobs": [{"cluster": "lab", "job_id": 1, "time": {"submission": 1}}]}, indent=2)
TABLE = "job_id,submit_time,duration,gpus\na,0,100,1\n"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a", SACCT, ("slurm", True, "lab")),
        ("a", SACCT + "2|other|red|1767225600|None|None\n", ("slurm", True, None)),
        ("a.gz", gzip.compress(SACCT.encode()), ("slurm", True, "lab")),
        ("a", JSON, ("slurm", True, "lab")),
        ("a", "ClusterName=Lab\nNodeName=g1 Gres=gpu:8", ("slurm", False, "lab")),
        ("a", "g1|gpu*|64|512000|gpu:a100:8|idle\n", ("slurm", False, None)),
        ("a.csv", TABLE.rstrip(), ("table", True, None)),
        ("nodes.csv", "node,gpus\nn,8\n", ("table", False, None)),
        ("a", "apiVersion: v1\nkind: Pod\n", ("kubernetes", True, None)),
        ("a", "apiVersion: v1\nkind: Node\n", ("kubernetes", False, None)),
        ("a.swf", "1 " * 18, ("swf", True, None)),
    ],
)
def test_a_file_is_described(files, name, content, expected):
    assert describe(files.write(name, content)) == Description(*expected)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (SACCT[:-15], "cut off"),
        (JSON[:-2], "cut off"),
        (JSON[: JSON.index("}") + 1], "cut off"),
        (TABLE[:-4], "cut off"),
        (b"PAR1\0\0\0\0", "cut off"),
        ("JobID|Account|Start\n", "no Submit"),
        ("name,age\nann,3\n", "no export that whywait knows"),
        ("sacct: error: connection refused\n", "no format that whywait knows"),
        ("", "is empty"),
    ],
)
def test_an_unusable_file_is_refused(files, content, expected):
    with pytest.raises(WhywaitError, match=expected):
        describe(files.write("export.csv", content))
