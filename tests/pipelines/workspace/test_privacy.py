"""Raw exports are for their owner alone."""

import json
import os

import pytest

from tests.pipelines.readers.kubernetes import dumps
from tests.pipelines.unattended.test_inbox import FIRST, SINFO, archive


@pytest.fixture
def exports(whywait, workspace, tmp_path):
    """Under the loosest umask: adopted, accepted, replaced, rejected and held exports."""
    before = os.umask(0)
    (private := tmp_path / "pods").mkdir(0o700)
    (private / "pods.json").write_text(json.dumps(dumps.listing([dumps.pod("a", gpus=4, on="n1")])))
    whywait("ingest", private)
    workspace.settings.write_text('[inbox]\nsettle_s = 0\n[refresh]\npolicies = ["fifo"]\n')
    first = {"lab/1.tgz": archive(sacct=FIRST, sinfo=SINFO), "pods/sub/bad.json": b'{"env": "secret"\n'}
    first["pods/more.json"] = json.dumps(dumps.listing([dumps.pod("b", gpus=4, on="n1")])).encode()
    for drop in (first, {"lab/sinfo.txt": SINFO.replace("8", "4").encode(), "new/sinfo.txt": SINFO.encode()}):
        for name, content in drop.items():
            (workspace.inbox / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace.inbox / name).write_bytes(content)
        whywait.attempt("refresh", "--only-new")
    os.umask(before)
    tops = workspace.raw / "history", workspace.rejected, workspace.inbox / ".taken"
    return [path for top in tops for path in (top, *top.rglob("*"))]


def open_to_others(paths):
    return [path for path in paths if path.stat().st_mode & 0o077]


def test_exports_are_private_and_the_next_command_mends_them(whywait, exports):
    kinds = ("history/pods/dump.pods", ".replaced/", "bad.json.reason.txt", "/new/sinfo.txt")
    assert all(any(kind in path.as_posix() for path in exports) for kind in kinds)
    assert open_to_others(exports) == []
    for path in exports:
        path.chmod(0o755 if path.is_dir() else 0o644)
    whywait("traces")
    assert open_to_others(exports) == []
