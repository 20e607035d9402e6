"""The manual's pages, and the code in them."""

import re
import shlex
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
ARGUMENTS = r'(?:"[^"]*"|[^"\n])*'  # to the end of the line, or of a quotation that goes beyond it
FENCED = re.compile(r"(?ms)^( *)```(\w*)\n(.*?)^\1```")


def blocks(page):
    """Each fenced block's language and text."""
    return [(language, textwrap.dedent(text)) for _, language, text in FENCED.findall(PAGES[page])]


def prose(page):
    return FENCED.sub("", PAGES[page])


def shell_steps(script):
    """Each `whywait` command alone, and each run of other lines together."""
    parts = re.split(rf"(?m)^(whywait {ARGUMENTS})$", script.replace("\\\n", ""))
    return [part.strip() for part in parts if part.strip()]


def command_lines(page):
    """The arguments of every `whywait` command in a block, fenced or indented."""
    code = [text for language, text in blocks(page) if language not in ("python", "text")]
    code += re.findall(r"(?m)^    whywait .*$", prose(page))
    lines = re.findall(
        rf"(?m)(?:^ *(?:\$ )?|/bin/)whywait ({ARGUMENTS})$", "\n".join(code).replace("\\\n", "")
    )
    return [split_command(line)[0] for line in lines]


def split_command(line):
    """Its words, and the file that it is redirected to."""
    words = shlex.split(line, comments=True)
    return (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, None)
