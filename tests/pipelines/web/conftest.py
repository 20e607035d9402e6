import pytest

from tests.pipelines.launchers import services_only
from tests.pipelines.web.running import running
from tests.pipelines.web.sites import write_export


@pytest.fixture(scope="session")
def app(shell_at, tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    whywait = shell_at(folder / "workspace")
    with services_only():
        whywait("run", write_export(folder / "lab"), "-p", "fifo", "-p", "greedy")
    with running(whywait.workspace) as served:
        yield served
