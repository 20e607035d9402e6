"""Each page's sh, sql, python and toml blocks, run in order in a workspace that holds the demo."""

import ast
import shutil
import subprocess
import tomllib
from pathlib import Path

import duckdb
import pytest

from tests.docs.pages import PAGES, blocks, shell_steps, split_command
from whywait._monitoring.objectives import KINDS
from whywait._unattended.settings import Settings, read_settings

# A step that holds one of these needs what a test cannot have, and is not run. Nor is a block in any other
# language, such as `console`. test_pages.py still has click parse their `whywait` commands.
NEEDS_THE_OUTSIDE = {
    "an installation": ["make ", ".venv/", "benchmarks/"],
    "a download": ["helios-venus"],
    "a cluster, or its exports": ["kubectl", "snapshot", "mycluster", "my-cluster", "exports/", ".conf"],
    "a browser, and a person to stop it": ["whywait ui"],
}
TAKES_LONG = ["whywait advise", "whywait sweep", ".sweep(", ".advise("]


def mentions(step, words):
    return any(word in step for word in words)


def steps(page):
    for language, text in blocks(page):
        for step in shell_steps(text) if language == "sh" else [text]:
            is_outside = language == "sh" and any(
                mentions(step, words) for words in NEEDS_THE_OUTSIDE.values()
            )
            if language in ("sh", "sql", "python", "toml") and not is_outside:
                yield language, step


def cases():
    for page in PAGES:
        every = list(steps(page))
        if quick := [(language, step) for language, step in every if not mentions(step, TAKES_LONG)]:
            yield pytest.param(page, quick, id=page)
        if quick != every:
            yield pytest.param(page, every, id=f"{page} in full", marks=pytest.mark.slow)


class Reader:
    """Someone who follows a page, in the workspace's folder."""

    def __init__(self, shell):
        self.shell, self.names, self.functions = shell, {}, []

    def sh(self, step):
        if not step.startswith("whywait "):
            subprocess.run(["sh", "-e", "-c", step], check=True)
            return
        (_, *arguments), file = split_command(step)
        result = self.shell(*arguments)
        assert "Warning" not in result.stderr
        if file:
            Path(file).write_bytes(result.stdout_bytes)

    def sql(self, query):
        assert self.shell.rows(query), "it gives no rows"

    def python(self, code):
        exec(code, self.names)
        self.functions += [each for each in ast.parse(code).body if isinstance(each, ast.FunctionDef)]
        for value in self.names.values():
            if isinstance(value, duckdb.DuckDBPyConnection):
                value.close()

    def toml(self, text):
        """Its keys tell which file it is. The pages call a policy `ours`, and its functions' file mine.py."""
        workspace, keys = self.shell.workspace, tomllib.loads(text).keys()
        if keys & KINDS.keys():
            Path("objectives.toml").write_text(text)
            assert self.shell.attempt("check").exit_code in (0, 3)
        elif keys <= Settings.model_fields.keys():
            workspace.settings.write_text(text)
            read_settings(workspace)
        else:
            workspace.policies.mkdir(exist_ok=True)
            (workspace.policies / "ours.toml").write_text(text)
            (workspace.policies / "mine.py").write_text("\n".join(map(ast.unparse, self.functions)))
            self.shell("policies", "ours")


@pytest.fixture(scope="module")
def demo(tmp_path_factory, shell_at):
    shell = shell_at(tmp_path_factory.mktemp("demo"))
    shell("run")
    return shell.workspace.root


@pytest.mark.parametrize(("page", "its_steps"), list(cases()))
def test_the_examples_work_as_they_stand(page, its_steps, demo, shell_at, tmp_path, monkeypatch):
    reader = Reader(shell_at(shutil.copytree(demo, tmp_path / "workspace")))
    reader.shell("traces")  # which points the catalog at the copy
    monkeypatch.chdir(reader.shell.workspace.root)
    for language, step in its_steps:
        print(step)
        getattr(reader, language)(step)
    if page == "docs/python.md":
        require_a_policy_of_its_own(reader.names["results"])
        assert {file.name for file in Path().iterdir()} == {"data", "reports", "policies", "mine.html"}


def require_a_policy_of_its_own(results):
    completion = dict(results.table("measures").select("policy", "mean_completion_s").rows())
    assert completion["fifo"] > completion["mine"] != completion["tiresias"]
