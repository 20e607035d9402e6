import pytest

from tests.pipelines.policies.sites import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
