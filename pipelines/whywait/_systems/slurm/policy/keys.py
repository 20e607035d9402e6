"""Taking typed values out of a slurm.conf, so that whatever remains can be reported."""

import re
import tomllib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from importlib.resources import files

from whywait._errors import WhywaitError
from whywait._systems.common.translation import Translation, Value
from whywait._systems.slurm.conf import SlurmConf, time_setting_s

_KEYS = tomllib.loads((files(__package__) / "keys.toml").read_text("utf-8"))
_FOR_EVER = ("infinite", "unlimited", "none", "-1")
# Read up to the space, `7 days` would be seven minutes.
_STRAY_WORD = re.compile(
    r"(?im)^[ \t]*(?:Priority|Preempt|Scheduler|Select|AccountingStorageEnforce)\w*[ \t]*=[ \t]*"
    r'[^\s#"]+[ \t]+[^\s=#\\]+(?=[ \t]*(?:#|$)|[ \t]+[^\s=])'
)
_PER_GB = {"": 2**10, "K": 2**20, "M": 2**10, "G": 1, "T": 2**-10, "P": 2**-20}


class Keys:
    """The settings of the cluster, of one partition, or of one list such as SchedulerParameters."""

    def __init__(self, values: Mapping[str, str], spellings: Mapping[str, str], place: str) -> None:
        self.values, self.place = dict(values), place
        self._spellings, self._taken = spellings, set[str]()
        self._lists: dict[str, Keys] = {}

    def text(self, key: str, default: str = "") -> str:
        self._taken.add(key)
        return self.values.get(key) or default

    def flag(self, key: str) -> bool:
        self._taken.add(key)
        return key in self.values

    def choice(self, key: str, *choices: str) -> str:
        """The first choice is the default. A plugin's name may lack its prefix."""
        text = self.text(key, choices[0]).lower()
        for choice in choices:
            if text in (choice, choice.partition("/")[2]):
                return choice
        raise self.wrong(key, f"one of {', '.join(choices)}")

    def is_yes(self, key: str) -> bool:
        return self.choice(key, "no", "yes", "false", "true", "0", "1") in ("yes", "true", "1")

    def whole(self, key: str, default: int, least: int = 0) -> int:
        text = self.text(key, str(default))
        if not re.fullmatch(r"-?[0-9]{1,10}", text) or int(text) < least:
            raise self.wrong(key, f"a whole number, {least} or more")
        return int(text)

    def seconds(self, key: str, default: int | None) -> int | None:
        """None if it is unlimited."""
        if not (text := self.text(key)):
            return default
        if text.lower() in _FOR_EVER:
            return None
        if len(text) > 20 or (seconds := time_setting_s(text)) is None:
            raise self.wrong(key, "minutes, or a time such as 12:00:00 or 7-0")
        return seconds

    def weight(self, key: str) -> float:
        """One entry of a list of TRES weights. That of memory comes out per GB."""
        match = re.fullmatch(r"([0-9]{1,10}\.?[0-9]*|\.[0-9]+)([KMGTP]?)", self.text(key, "0").upper())
        if not match or (match[2] and key != "mem"):
            raise self.wrong(key, "a weight of 0 or more, such as 2.0, or 0.25G for memory")
        return float(match[1]) * (_PER_GB[match[2]] if key == "mem" else 1)

    def entries(self, key: str) -> "Keys":
        if key not in self._lists:
            entries = [entry.strip().partition("=") for entry in self.text(key).split(",") if entry.strip()]
            self._lists[key] = Keys(
                {name.lower(): value for name, _, value in entries},
                {name.lower(): name for name, _, _ in entries},
                f"{self.place}, {self.spelling(key)}",
            )
        return self._lists[key]

    def copy(self) -> "Keys":
        """For looking at a value that should still be reported."""
        return Keys(self.values, self._spellings, self.place)

    def spelling(self, key: str) -> str:
        return self._spellings.get(key, key)

    def written(self, key: str) -> str:
        return self.spelling(key) + (f"={self.values[key]}" if self.values[key] else "")

    def wrong(self, key: str, expected: str) -> WhywaitError:
        return WhywaitError(f"{self.place}: {self.written(key)[:80]} should be {expected}. Correct it.")

    def omit_the_rest(self, site: Translation, *owners: str) -> None:
        for key, value in self.values.items():
            if key in self._lists:
                entries = self._lists[key]
                if rest := [entries.written(name) for name in entries.values if name not in entries._taken]:
                    site.omit(f"{self.spelling(key)}={','.join(rest)}", *owners)
            elif key in self._taken or value.lower() in _KEYS["neutral"].get(key, ()):
                continue
            elif is_in(key, "scheduling"):
                site.omit(self.written(key), *owners)
            elif not is_in(key, "unrelated"):
                site.omit(f"{self.spelling(key)}, which is not a key that whywait knows", *owners)


def is_in(key: str, group: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in _KEYS[group])


class Conf(Keys):
    def __init__(self, parsed: SlurmConf, path: str) -> None:
        self.parsed = parsed
        if not parsed.settings and not parsed.partitions:
            raise WhywaitError(f"{path} holds no settings. Give the cluster's slurm.conf.")
        for file, text in parsed.files:
            if stray := _STRAY_WORD.search(text):
                line, words = text.count("\n", 0, stray.start()) + 1, stray[0].strip()[:80]
                raise WhywaitError(
                    f"{file}, line {line}: {words!r} has a space in its value. Write it as one word."
                )
        super().__init__(parsed.settings, parsed.spellings, path)
        self.partitions = {
            name: Keys(values, parsed.spellings, f"{path}, partition {name}")
            for name, values in parsed.partitions.items()
        }
        # Where partitions disagree on what a policy has only one of, those with GPUs decide.
        self.deciding = parsed.gpu_partitions() or list(self.partitions)

    def omit_the_rest(self, site: Translation, *owners: str) -> None:
        super().omit_the_rest(site)
        for name, partition in self.partitions.items():
            partition.omit_the_rest(site, f"partition {name}")
        if len({node.get("weight", "1") for node in self.parsed.nodes.values()}) > 1:
            site.omit("The nodes' Weight: nodes are tried in the trace's order")
        if self.parsed.nodes or self.partitions:
            site.omit("Which nodes exist, and in which partitions: the cluster is the trace's")
        for name in self.parsed.missing_includes:
            site.omit(f"Include {name}, which is not in the same folder")

    def per_partition(
        self, site: Translation, setting: str, values: Mapping[str, Value], default: Value
    ) -> Value:
        labelled = {f"partition {name}": value for name, value in values.items()}
        voters = [f"partition {name}" for name in self.deciding if name in values]
        return site.commonest(setting, labelled, default, voters)
