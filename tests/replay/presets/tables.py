"""The tables of docs/policies.md. `python -m tests.replay.presets.tables` brings them up to date."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from whywait._policies import load_policy, presets
from whywait._policies.settings import all_keys

PAGE = Path(__file__).parents[3] / "docs/policies.md"
MARK = "<!-- The rest is written by `python -m tests.replay.presets.tables`. -->\n"


def table(*rows):
    header, *body = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def preset_row(policy):
    name = f"`{policy.name}`" + " (oracle)" * policy.oracle
    return name, policy.summary, "<br>".join(policy.models), "<br>".join(policy.leaves_out)


def key_row(key, field):
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    listed = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
    value = load_policy("fifo").model_dump(mode="json")
    for name in key.split("."):
        value = value[name]
    return f"`{key}`", "unset" if value is None else f"`{json.dumps(value)}`", field.description + listed


def current_page():
    prose = PAGE.read_text("utf-8").partition(MARK)[0]
    of_presets = table(("Preset", "Summary", "Models", "Leaves out"), *map(preset_row, presets()))
    keys = [key_row(key, field) for key, field in all_keys().items() if "." in key]
    of_keys = table(("Key", "Default", "Meaning"), *keys)
    return f"{prose}{MARK}\n## Presets\n\n{of_presets}\n\n## Keys\n\n{of_keys}\n"


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
