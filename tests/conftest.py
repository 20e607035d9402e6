import os
import shutil
from pathlib import Path

import pytest


def outside_folder(variable):
    folder = os.environ.get(variable)
    if not folder or not Path(folder).is_dir():
        pytest.skip(f"needs data that is not in the repository: set {variable} to its folder")
    return Path(folder)


@pytest.fixture(scope="session")
def real_traces():
    return outside_folder("WHYWAIT_TRACES")


@pytest.fixture(scope="session")
def real_profiles():
    return outside_folder("WHYWAIT_PROFILES")


@pytest.fixture(scope="session")
def program():
    """Finds a program that is not a Python package. `.ci/run` installs them all."""

    def find(name):
        return shutil.which(name) or pytest.skip(f"needs `{name}` on the PATH")

    return find
