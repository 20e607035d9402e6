import csv
import io
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from whywait._cli import main
from whywait._store.layout import Workspace

# On one node of 8 GPUs, b waits 90 s for a. Under fifo c waits 80 s behind b; under greedy it does not.
JOBS = "job_id,tenant,submit_time,duration,gpus\na,red,0,100,6\nb,blue,10,50,4\nc,blue,20,30,2\n"
NODES = "node,gpus\nn1,8\n"


class Shell:
    """The command line, run in this process against one workspace."""

    def __init__(self, workspace):
        self.workspace = workspace

    def attempt(self, *args):
        arguments = ["-w", str(self.workspace.root), *map(str, args)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def __call__(self, *args):
        result = self.attempt(*args)
        assert result.exit_code == 0, result.output
        return result

    def rows(self, query):
        return [tuple(row) for row in csv.reader(io.StringIO(self("sql", "--csv", query).stdout))][1:]

    def refused(self, *args):
        """The one message of a command that must fail and leave the workspace as it was."""
        before = self.files()
        result = self.attempt(*args)
        assert result.exit_code != 0, result.output
        assert result.stdout == ""
        assert [line[:6] for line in result.stderr.splitlines()].count("Error:") == 1
        assert self.files() == before
        return result.stderr[result.stderr.index("Error:") :]

    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in self.workspace.root.rglob("*")}


@pytest.fixture(scope="session")
def executable():
    return Path(sys.executable).with_name("whywait")


@pytest.fixture
def workspace(tmp_path):
    return Workspace.at(tmp_path / "workspace")


@pytest.fixture(scope="session")
def shell_at(tmp_path_factory):
    from tests.pipelines.launchers import ready_made_homes

    with ready_made_homes(tmp_path_factory.mktemp("ready-made") / "dagster"):
        yield lambda folder: Shell(Workspace.at(folder))


@pytest.fixture
def whywait(workspace, shell_at):
    return shell_at(workspace.root)


@pytest.fixture
def without_dagster():
    """For a test that is not about Dagster."""
    from tests.pipelines.launchers import services_only

    with services_only():
        yield


@pytest.fixture(scope="session")
def write_cluster():
    def write(folder, jobs=JOBS):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "jobs.csv").write_text(jobs)
        (folder / "nodes.csv").write_text(NODES)
        return folder

    return write


@pytest.fixture
def lab(tmp_path, write_cluster):
    return write_cluster(tmp_path / "lab")
