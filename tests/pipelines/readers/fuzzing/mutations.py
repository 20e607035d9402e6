"""Small changes to valid files, so that most of them still get past recognition and into a parser."""

import copy
import json
import re
import tomllib

import tomli_w
import yaml
from hypothesis import strategies as st

NUMBERS = [
    *("0", "1", "-1", "2", "0.5", "1.5", "0.0001", "-0", "007", "1e3", "1e-400", "1e400", "1,5", "1 000"),
    *("999999", "9999999", "2147483648", "4294967294", "9999999999", "99999999999", "999999999999"),
    *("-99999999999", "9223372036854775807", "-9223372036854775808", "9" * 30, "9" * 5000),
    *(
        "nan",
        "inf",
        "0x10",
        "\u0663",
        "\u00b2",
        "\uff11\uff12",
        "1K",
        "9P",
        "999999999999999P",
        "5Ei",
        "9e99",
    ),
]
TIMES = [
    *("0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "9999-12-31 23:59:59", "0000-00-00 00:00:00"),
    *("1969-12-31T23:59:59", "2026-02-30", "2026-03-01T00:00:00+99:99", "2026-03-01T00:00:60", "01/02/2026"),
    *("2026-10-25T02:30:00", "2026-03-29T02:30:00", "2026-03-01T00:01:00Z", "\u0662026-03-01 \u0661:00"),
    *("1767225650", "1-00:00:00", "99999999999999999999-00:00:00", "\u0661:00:00", "00:61", "UNLIMITED"),
]
WORDS = [
    *("", " ", "None", "Unknown", "null", "(null)", "true", "root", "default", "ALL", "DEFAULT", "parent"),
    *("|", "a|b", "||", "/", "a//b", ",", '"', "'", "\\", "=", ":", "%", "%s", "{}", "#", "*", "^a$", "\0"),
    *("\n", "\r", "\t", "\x1e", "\x1f", "\u2028", "\ufeff", "\u00e9\u0301", "\U0001f600", "x" * 3000),
    *(
        "[",
        "]",
        "g[1-3]",
        "g[3-1]",
        "g[1-2][1-2]",
        "g[0-99999999]",
        "5_[0-3%0]",
        "5_[",
        "5_[9-1]",
        "5+0",
        "5_1",
    ),
    *("1#2", "1.batch", "gres/gpu=0", "gres/gpu:a=1", "node=0", "gpu", "gpu:0", "gpu::", "no_consume"),
    *("PENDING", "RUNNING", "REQUEUED", "REVOKED", "Waiting", "total"),
]
TEXTS = [*NUMBERS, *TIMES, *WORDS]
VALUES = [
    None,
    True,
    False,
    0,
    1,
    -1,
    0.5,
    2**31 - 1,
    2**63,
    -(2**63),
    10**30,
    1e308,
    float("inf"),
    float("nan"),
]
VALUES += [[], {}, [None], [[]], [{}], {"": None}, {"name": {}}, [1, "a"], "\ud800"]

_FIELD = re.compile(r"[^|,;\s]+|(?<=[|,])(?=[|,\n])")
_WORD = re.compile(r"\d+|[A-Za-z_]+")
_STRUCTURES = {
    "json": (json.loads, json.dumps),
    "yaml": (yaml.safe_load, yaml.safe_dump),
    "toml": (tomllib.loads, tomli_w.dumps),
}


@st.composite
def mutated(draw, seed):
    """The seed's files as bytes, with one to three changes."""
    random = draw(st.randoms(use_true_random=True))  # uniform: Hypothesis's own choices favour the first line
    files = {name: text if isinstance(text, bytes) else text.encode() for name, text in seed.items()}
    for _ in range(draw(st.integers(1, 3))):
        name = random.choices(list(files), [len(content) ** 0.5 + 1 for content in files.values()])[0]
        files[name] = _change(files[name], name.rpartition(".")[2], random, isinstance(seed[name], bytes))
    return files


def _change(content, ending, random, is_binary):
    if is_binary or random.random() < 0.12:
        return _bytes(content, random)
    text = content.decode(errors="replace")
    if ending in _STRUCTURES and random.random() < 0.85:
        text = _structure(text, *_STRUCTURES[ending], random)
    else:
        text = random.choices([_token, _column, _lines], [7, 2, 2])[0](text, random)
    return text.encode(errors="surrogatepass")


def _bytes(content, random):
    at = random.randrange(len(content) + 1)
    noise = random.randbytes(random.choice([1, 1, 4]))
    overwritten = content[:at] + noise + content[at + len(noise) :]
    return random.choice([content[:at], content[:at] + content[at + 9 :], *[overwritten] * 4])


def _token(text, random):
    """Replace a field, or a word or number within one, by an odd one or by another of the file's."""
    found = list(random.choice([_FIELD, _WORD]).finditer(text))
    if not found:
        return text
    old = random.choice(found)
    alike = NUMBERS if old[0].isdigit() and random.random() < 0.6 else TEXTS
    new = random.choice(found)[0] if random.random() < 0.25 else random.choice(alike)
    return (
        text.replace(old[0], new)
        if old[0] and random.random() < 0.1
        else text[: old.start()] + new + text[old.end() :]
    )


def _column(text, random):
    """Drop, repeat or fill a whole column."""
    separator = max("|, ", key=text.partition("\n")[0].count)
    rows = [line.split(separator) for line in text.split("\n")]
    at, action, value = random.randrange(len(rows[0])), random.randrange(4), random.choice(TEXTS)
    for number, row in enumerate(rows):
        own = row[at : at + 1]
        if own and row != [""]:
            row[at : at + 1] = [[], own * 2, [""] if number else own, [value] if number else own][action]
    return "\n".join(map(separator.join, rows))


def _lines(text, random):
    lines = text.splitlines(keepends=True) or [""]
    at = random.randrange(len(lines))
    moved = [*lines[:at], random.choice(lines), *lines[at:]]
    return "".join(random.choice([lines[:at] + lines[at + 1 :], lines[: at + 1], lines[::-1], moved]))


def _structure(text, load, dump, random):
    """Remove a value, or replace it by one of any type or by another of the document's."""
    try:
        document = load(text)
        places = list(_places(document))
        holder, key = random.choice(places)
        other, other_key = random.choice(places)
        action = random.random()
        if action < 0.2:
            del holder[key]
        elif action < 0.25 and isinstance(holder, dict):
            holder[random.choice([*WORDS, 1, None])] = holder.pop(key)
        elif action < 0.4:
            holder[key] = copy.deepcopy(other[other_key])
        else:
            holder[key] = copy.deepcopy(random.choice(random.choice([VALUES, TEXTS])))
        return dump(document)
    except (ValueError, TypeError, IndexError, AttributeError, yaml.YAMLError):
        return text  # an earlier change broke it, or the format has no such value


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])
