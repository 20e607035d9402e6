"""A recommendation as an edit, with the way back."""

import json

from whywait._policies.changes import Menu, Variant, new_nodes
from whywait._policies.settings import WORDS, differences
from whywait._studies.quotas import leaf_quotas
from whywait_analytics.queries import Row
from whywait_analytics.words import clip, count, number


def edit_of(menu: Menu, before: Variant, after: Variant) -> Row:
    """Without a site's own syntax, it is the keys of the policy that differ."""
    sides = ((menu.lines or _keys)(before, after, back) for back in (False, True))
    return dict(zip(("site_lines", "undo_lines"), ("\n".join(side) or None for side in sides), strict=True))


def _keys(before: Variant, after: Variant, back: bool) -> list[str]:
    lines = [
        f"# {'Remove' if back else 'Add'} {count(len(names), 'node')} like {clip(like)}."
        for like, names in new_nodes(before[0], after[0]).items()
    ]
    old, new = (after, before) if back else (before, after)
    was, now = (policy.model_dump(mode="json", exclude=WORDS) for _, policy in (old, new))
    for path, value in differences(was, now):
        if path != ("sharing", "quotas"):
            lines.append(f"{'.'.join(path)} = {'none' if value is None else json.dumps(value)}")
    had, quotas = leaf_quotas(*old), leaf_quotas(*new)
    return lines + [
        f"quota.{clip(name)} = {number(gpus)}" for name, gpus in quotas.items() if gpus != had.get(name)
    ]
