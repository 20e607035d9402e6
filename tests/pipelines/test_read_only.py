"""With an install and a home that cannot be written to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import whywait
import whywait_analytics
import whywait_replay

SHOW_CACHE = "from whywait_replay.attribution.loop import run_events as run; print(run.stats.cache_path)"


@pytest.fixture
def python(tmp_path, program):
    """Runs Python as a user who can write only to `temporary` and `work`."""
    for package in (whywait, whywait_analytics, whywait_replay):
        source, ignored = Path(package.__file__).parent, shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, tmp_path / "install" / source.name, ignore=ignored)
    for name in ("home", "temporary", "work"):
        (tmp_path / name).mkdir()
    # Root obeys permissions once it has given up its capabilities.
    limited = [] if os.geteuid() else [program("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
    places = {"HOME": "home", "TMPDIR": "temporary", "PYTHONPATH": "install"}
    variables = {name: str(tmp_path / folder) for name, folder in places.items()}

    def run(code, *arguments, **more):
        command = [*limited, sys.executable, "-c", code, *arguments]
        done = subprocess.run(
            command, env=variables | more, cwd=tmp_path / "work", capture_output=True, text=True
        )
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
        return done.stdout.strip()

    subprocess.run(["chmod", "-R", "a-w", tmp_path / "install", tmp_path / "home"], check=True)
    yield run
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)


def test_machine_code_is_kept_only_where_nobody_else_can_write(python, tmp_path):
    used = Path(python(SHOW_CACHE)).parent
    assert used.parent == tmp_path / "temporary"
    assert used.stat().st_mode & 0o777 == 0o700

    used.chmod(0o777)
    assert python(SHOW_CACHE) == "None"
    shutil.rmtree(used)
    used.symlink_to(tmp_path / "work")
    assert python(SHOW_CACHE) == "None"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_a_cache_folder_that_another_user_made_is_passed_over(tmp_path):
    def cache():
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "shared"), "TMPDIR": str(tmp_path)}
        return Path(
            subprocess.check_output([sys.executable, "-c", SHOW_CACHE], env=variables, text=True)
        ).parent

    first = cache()
    assert first.parent == tmp_path / "shared"
    os.chown(first, 12345, -1)
    assert cache().parent == tmp_path


@pytest.mark.slow
def test_the_demo_runs(python, tmp_path):
    python("from whywait._cli import main; main()", "run")
    assert "vegaEmbed" in (tmp_path / "work" / "reports" / "demo.html").read_text()
    assert not any((tmp_path / "home").iterdir())
    (kept,) = (tmp_path / "temporary").iterdir()
    assert any(kept.rglob("*.nbc"))
