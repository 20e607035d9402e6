from tests.pipelines.conftest import shell_at  # noqa: F401
