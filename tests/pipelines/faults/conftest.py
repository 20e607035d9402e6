import pytest

pytest.register_assert_rewrite("tests.pipelines.faults.stage")


@pytest.fixture(scope="session")
def stage(tmp_path_factory, shell_at, write_cluster):
    from tests.pipelines.faults.stage import Stage

    return Stage(shell_at(tmp_path_factory.mktemp("stage") / "workspace"), write_cluster)
