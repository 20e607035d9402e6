"""Each page's examples, run in order in a workspace that holds the demo and a small Slurm export.

A block whose first line is a comment with a file's name is saved as that file. A `text` block quotes what the
command before it prints, with `...` for what it skips.
"""

import re
import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest

from tests.docs.pages import PAGES, blocks, shell_steps, split_command

# A step that holds one of these needs what a test cannot have, and is not run. Nor is a block in any other
# language, such as `console`. test_pages.py still has click parse their `whywait` commands.
NEEDS_THE_OUTSIDE = {
    "an installation": ["make "],
    "a cluster": [
        "kubectl",
        "snapshot",
        "sacct ",
        "collect slurm mycluster",
        "collect kubernetes mycluster",
        "sh collect.sh",
    ],
}
TAKES_LONG = ["-p learning", "whywait advise", "whywait sweep", ".sweep(", ".advise("]

SLURM_CONF = "ClusterName=lab\nNodeName=gpu1 CPUs=64 Gres=gpu:8\nPartitionName=gpu Nodes=gpu1\n"
SACCT = "JobID|User|Account|Partition|State|Submit|Start|End|AllocTRES|NodeList\n" + "".join(
    f"{job}|ann|{'red' if job % 2 else 'blue'}|gpu|COMPLETED|{1_767_571_200 + job * 50}|"
    f"{1_767_571_200 + job * 60}|{1_767_571_260 + job * 60}|cpu=8,gres/gpu=8,node=1|gpu1\n"
    for job in range(1, 61)
)


def mentions(step, words):
    return any(word in step for word in words)


def steps(page):
    """Each step's language and text, and the output that the page quotes for it."""
    every = []
    for language, text in blocks(page):
        if language == "text":
            every[-1][2].extend(text.split("...\n"))
        else:
            every += [(language, step, []) for step in (shell_steps(text) if language == "sh" else [text])]
    return [
        (language, step, quoted)
        for language, step, quoted in every
        if language in ("sh", "sql", "python", "toml")
        and not any(mentions(step, words) for words in NEEDS_THE_OUTSIDE.values())
    ]


def cases():
    for page in PAGES:
        every = steps(page)
        if quick := [step for step in every if not mentions(step[1], TAKES_LONG)]:
            yield pytest.param(page, quick, id=page)
        if quick != every:
            yield pytest.param(page, every, id=f"{page} in full", marks=pytest.mark.slow)


class Reader:
    """Someone who follows a page, in the workspace's folder."""

    def __init__(self, shell):
        self.shell, self.names = shell, {}

    def follow(self, language, step):
        if named := re.match(r"# (\S+\.(?:toml|py))\n", step):
            return self.save(Path(named[1]), step)
        return getattr(self, language)(step)

    def sh(self, step):
        if not step.startswith("whywait "):
            return subprocess.check_output(["sh", "-e", "-c", step], text=True)
        (_, *arguments), file = split_command(step)
        result = self.shell(*arguments)
        assert not re.search(r"Warning: (?!\S+ leaves out)", result.stderr)
        if file:
            Path(file).write_bytes(result.stdout_bytes)
        return result.stdout

    def sql(self, query):
        assert self.shell.rows(query), "it gives no rows"

    def python(self, code):
        exec(code, self.names)
        for value in self.names.values():
            if isinstance(value, duckdb.DuckDBPyConnection):
                value.close()

    def save(self, file, text):
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
        if file.name == "objectives.toml":
            assert self.shell.attempt("check").exit_code in (0, 3)
        elif file.match("policies/*.toml"):
            self.shell("policies", file.stem)


@pytest.fixture(scope="module")
def demo(tmp_path_factory, shell_at):
    folder = tmp_path_factory.mktemp("demo")
    shell_at(folder)("run")
    (folder / "mycluster").mkdir()
    (folder / "mycluster" / "slurm.conf").write_text(SLURM_CONF)
    (folder / "mycluster" / "sacct.txt").write_text(SACCT)
    return folder


@pytest.mark.parametrize(("page", "its_steps"), list(cases()))
def test_the_examples_work_as_they_stand(page, its_steps, demo, shell_at, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "workspace"))
    reader = Reader(shell_at(Path.cwd()))
    reader.shell("traces")  # which points the catalog at the copy
    for language, step, quoted in its_steps:
        print(step)
        output = reader.follow(language, step)
        for passage in quoted:
            assert " ".join(passage.split()) in " ".join(output.split())
    if page == "docs/python.md":
        require_a_policy_of_its_own(reader.names["results"])
        assert {file.name for file in Path().iterdir()} - {"paper"} == {
            "data",
            "reports",
            "mycluster",
            "mine.html",
        }


def require_a_policy_of_its_own(results):
    completion = dict(results.table("measures").select("policy", "mean_completion_s").rows())
    assert completion["fifo"] > completion["mine"] != completion["tiresias"]
