"""A scheduler is added by one folder, and one line in the table of systems."""

import sys

import pytest

from whywait import _systems

TOY = """
import polars as pl

from whywait._systems.common.draft import Draft
from whywait._systems.common.system import System, any_file
from whywait._systems.common.translation import Translation, site_row


def is_log(file):
    return file.head.startswith("toy log")


def translate(path, text):
    if not (text or "").startswith("toy queue"):
        return None
    site = Translation("toy", "fifo", "Toy", text)
    site.set("blocking", mode="skip" if "passing" in text else "strict")
    return site


def read(source, options):
    rows = [line.split() for line in source.require("log", is_log).text().splitlines()[1:]]
    columns = ["job_id", "gpus", "submit_s", "start_s", "duration_s"]
    draft = Draft(pl.DataFrame(rows, columns, orient="row"), calendar=False)
    draft.nodes = pl.DataFrame({"node": ["n1"], "gpus": [8]})
    conf = source.require("toy.conf", lambda file: False)
    draft.site = site_row(source, lambda: translate(conf.path(), conf.text()))
    return draft


SYSTEM = System(any_file(is_log), read, translate)
"""


@pytest.fixture
def toy(tmp_path, monkeypatch, files):
    (folder := tmp_path / "systems" / "toy").mkdir(parents=True)
    (folder / "__init__.py").write_text(TOY)
    monkeypatch.setattr(_systems, "__path__", [*_systems.__path__, str(folder.parent)])
    monkeypatch.setitem(_systems.SYSTEMS, "toy", "toy")
    files.write("log", "toy log\na 6 0 0 100\nb 4 10 100 50\nc 2 20 20 30\n")
    files.write("toy.conf", "toy queue with passing\n")
    yield files.folder
    sys.modules.pop("whywait._systems.toy", None)
    vars(_systems).pop("toy", None)


@pytest.mark.parametrize("more", [(), ("--pseudonyms",)])
def test_a_made_up_scheduler_goes_from_its_log_to_a_report(toy, whywait, more):
    whywait("run", toy, "--name", "t", "-p", "recorded", "-p", "fifo", "-p", toy / "toy.conf", *more)
    assert whywait.rows("SELECT format, system, problem FROM traces JOIN sites USING (trace)") == [
        ("toy", "toy", "")
    ]
    waits = dict(whywait.rows("SELECT policy, sum(wait_s) FROM outcomes GROUP BY 1"))
    assert waits == {"recorded": "90", "fifo": "170", "toy": "90"}
    assert (whywait.workspace.root / "reports" / "t.html").is_file()
