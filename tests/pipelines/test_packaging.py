import ast
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlparse

import pytest

ROOT = Path(__file__).parents[2]


def imported_packages(folder):
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.split(".")[0]


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("replay", {"whywait", "whywait_analytics", "dagster", "duckdb"}),
        ("analytics", {"whywait", "whywait_replay", "dagster"}),
    ],
)
def test_the_lower_packages_stand_alone(folder, forbidden):
    imported = set(imported_packages(ROOT / folder))
    assert imported
    assert not imported & forbidden


def test_the_lock_file_names_only_public_pypi():
    packages = [p for p in tomllib.loads((ROOT / "uv.lock").read_text())["package"] if p["name"] != "whywait"]
    assert {tuple(package["source"].items()) for package in packages} == {
        (("registry", "https://pypi.org/simple"),)
    }
    files = [
        file for package in packages for file in (package.get("sdist"), *package.get("wheels", [])) if file
    ]
    assert {urlparse(file["url"]).hostname for file in files} == {"files.pythonhosted.org"}


def uv(*arguments):
    program = Path(sys.executable).with_name("uv")
    subprocess.run([program if program.exists() else shutil.which("uv"), *arguments], check=True)


def wheel(folder):
    uv("build", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_install_outside_the_checkout_writes_its_report(tmp_path, package):
    environment, work = tmp_path / "environment", tmp_path / "work"
    uv("venv", "--python", sys.executable, environment)
    python = environment / "bin" / "python"
    uv("pip", "install", "--no-compile-bytecode", "--python", python, package(tmp_path / "dist"))
    work.mkdir()
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith(("WHYWAIT", "PYTHON"))
    }
    subprocess.run([environment / "bin" / "whywait", "run"], cwd=work, env=variables, check=True)
    assert "synthetic" in (work / "reports" / "demo.html").read_text().lower()
