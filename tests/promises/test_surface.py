"""Nothing public breaks unnoticed, and nothing becomes public unnoticed."""

import re
import tomllib

import pytest

import whywait
from tests.promises.frozen import FOLDER
from tests.promises.surface import pinned, surface
from whywait._services.monitoring.metrics import PACKAGE

DOCS = {page.name: page.read_text("utf-8") for page in (FOLDER.parents[1] / "docs").glob("*.md")}


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return surface(tmp_path_factory.mktemp("frozen"))


def test_nothing_that_was_promised_has_gone_or_changed(today):
    gone = sorted(set(pinned()) - set(today))
    advice = (
        "Programs that follow the docs rely on these, so bring them back. Only if users gain from the break, "
        "give its upgrade step in CHANGELOG.md and take the lines out of surface.txt:"
    )
    assert not gone, "\n".join([advice, *gone])


def test_everything_public_is_pinned(today):
    new = sorted(set(today) - set(pinned()))
    advice = "These are new. Make them private, or document and pin them: python -m tests.promises.surface"
    assert not new, "\n".join([advice, *new])


def test_no_metric_escapes_the_pin_for_want_of_a_sample(today):
    defined = {f"whywait_{name}" for name in tomllib.loads(PACKAGE.joinpath("metrics.toml").read_text())}
    assert set(re.findall(r"(?m)^metric (\w+)", "\n".join(today))) == defined


def test_every_python_name_is_documented(today):
    assert all(getattr(whywait, name).__doc__ for name in dir(whywait))
    names = re.findall(r"(?m)^(?:python|chart) (?:\w+\.)?(\w+)$", "\n".join(today))
    assert [name for name in names if not re.search(f"`{name}[`(]", DOCS["python.md"])] == []
