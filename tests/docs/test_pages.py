"""What the pages say exists does, and what exists is in the pages."""

import re
from urllib.parse import unquote

import click
import pytest

from docs.reference import run_cog
from tests.docs.pages import PAGES, ROOT, command_lines, prose
from whywait._cli import main


def flags(command):
    return [option.opts for option in command.params if isinstance(option, click.Option)]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = unquote(link).partition("#")
        target = ((ROOT / page).parent / path).resolve() if path else ROOT / page
        assert target.exists(), link
        assert not anchor or anchors(target.relative_to(ROOT).as_posix()).count(anchor) == 1, link


def test_the_readme_links_every_page():
    assert [page for page in PAGES if page != "README.md" and f"]({page}" not in PAGES["README.md"]] == []


@pytest.mark.parametrize("page", [page for page in PAGES if command_lines(page)])
def test_command_lines_parse(page):
    for name, *arguments in command_lines(page):
        main.commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_flags_in_sentences_exist(page):
    for name, rest in re.findall(r"`whywait ([a-z]+)\b([^`]*)`", prose(page)):
        known = {flag for spellings in flags(main.commands[name]) for flag in spellings}
        assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", rest)) <= known, name + rest


def test_the_generated_parts_are_current():
    assert run_cog("--check", "--diff") == 0, "run `make reference`"


@pytest.mark.parametrize("page", [page for page in PAGES if page != "docs/architecture.md"])
def test_users_are_sent_to_no_private_module(page):
    assert re.findall(r"whywait[./]_\w+", PAGES[page]) == []
