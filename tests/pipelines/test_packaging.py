import ast
import importlib
import os
import pkgutil
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import metadata
from pathlib import Path
from urllib.parse import urlparse

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

import benchmarks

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


def run_demo(tmp_path, *requirements):
    environment, work = tmp_path / "environment", tmp_path / "work"
    uv("venv", "--python", sys.executable, environment)
    uv("pip", "install", "--no-compile-bytecode", "--python", environment / "bin" / "python", *requirements)
    work.mkdir()
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith(("WHYWAIT", "PYTHON"))
    }
    subprocess.run([environment / "bin" / "whywait", "run"], cwd=work, env=variables, check=True)
    assert "synthetic" in (work / "reports" / "demo.html").read_text().lower()


@pytest.mark.slow
@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_install_outside_the_checkout_writes_its_report(tmp_path, package):
    run_demo(tmp_path, package(tmp_path / "dist"))


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the oldest libraries need the oldest Python")
def test_the_lowest_versions_that_are_declared_run_the_demo(tmp_path):
    lowest = ("--resolution", "lowest-direct", "--requirements", ROOT / "pyproject.toml", "--all-extras")
    run_demo(tmp_path, *lowest, wheel(tmp_path / "dist"))


def test_every_python_that_is_declared_can_install_the_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = list(SpecifierSet(project["requires-python"]).filter(f"3.{minor}" for minor in range(99)))
    assert declared
    for name in (Requirement(text).name for text in project["dependencies"]):
        allowed = SpecifierSet(metadata(name).get("Requires-Python", ""))
        assert [python for python in declared if python not in allowed] == [], name


def test_every_benchmark_can_be_imported():
    names = [found.name for found in pkgutil.iter_modules(benchmarks.__path__, "benchmarks.")]
    assert len([importlib.import_module(name) for name in names]) > 10
