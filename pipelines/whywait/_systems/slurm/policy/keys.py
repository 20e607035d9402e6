"""Taking typed values out of a slurm.conf, so that whatever remains can be reported."""

import re
import tomllib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from importlib.resources import files

from whywait._errors import WhywaitError
from whywait._systems.common.translation import Translation
from whywait._systems.slurm.conf import SlurmConf, time_setting_s
from whywait._systems.slurm.conf_values import INFINITE, unsigned

KEYS = tomllib.loads((files(__package__) / "keys.toml").read_text("utf-8"))
_FOR_EVER = ("infinite", "unlimited", "none", "-1")
# Read up to the space, `7 days` would be seven minutes.
_STRAY_WORD = re.compile(
    r"(?im)^[ \t]*(?:Priority|Preempt|Scheduler|Select|AccountingStorageEnforce)\w*[ \t]*=[ \t]*"
    r'[^\s#"]+[ \t]+[^\s=#\\]+(?=[ \t]*(?:#|$)|[ \t]+[^\s=])'
)
_UNITS = {"K": 1, "M": 2, "G": 3, "T": 4, "P": 5}  # powers of 1,024
_WEIGHT = re.compile(r"([-+]?(?:[0-9]{1,20}\.?[0-9]*|\.[0-9]+)(?:E[-+]?[0-9]{1,2})?)(?:([KMGTP]).*)?")
# In SchedulerParameters, Slurm puts the default in place of a value outside these bounds.
_BOUNDS = {
    "bf_interval": (1, 10_800),
    "bf_job_part_count_reserve": (0, 100_000),
    "bf_max_job_array_resv": (0, 1000),
    "bf_max_job_start": (0, 10_000),
    "bf_max_job_test": (1, 1_000_000),
    "bf_max_time": (1, 3600),
    "bf_min_age_reserve": (0, 30 * 86_400),
    "bf_resolution": (1, 3600),
    "bf_window": (1, 30 * 1440),
}
_MAY_BE_OFF = ("bf_interval", "sched_interval")  # as -1
# Plugins that some version of Slurm has had, and that a replay takes for the default.
_OTHER_PLUGINS = (
    *("sched/hold", "sched/wiki", "sched/wiki2", "priority/multifactor2", "preempt/job_prio"),
    *("select/other", "select/serial", "select/cray", "select/alps", "select/bluegene"),
)


class Keys:
    """The settings of the cluster, of one partition, or of one list such as SchedulerParameters."""

    def __init__(
        self, values: Mapping[str, str], spellings: Mapping[str, str], place: str, is_list: bool = False
    ) -> None:
        self.values, self.place, self._is_list = dict(values), place, is_list
        self._replaced: dict[str, str] = {}  # why a value does not hold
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
        if text in _OTHER_PLUGINS:
            self._replaced[key] = f"replayed as {choices[0]}"
            return choices[0]
        raise self.wrong(key, f"one of {', '.join(choices)}")

    def is_yes(self, key: str) -> bool:
        yes = ("yes", "true", "up", "1")
        return self.choice(key, "no", *yes, "false", "down", "0") in yes

    def whole(self, key: str, default: int, least: int = 0) -> int:
        text = self.text(key, str(default))
        if self._is_list:
            return self._parameter(key, default, least) if key in self.values else default
        if (number := unsigned(text)) is None or not least <= number <= INFINITE:
            raise self.wrong(key, f"a whole number, from {least} to {INFINITE}")
        return number

    def _parameter(self, key: str, default: int, least: int) -> int:
        """Slurm refuses none of these. It reads as many digits as there are, so `2days` is 2."""
        digits = re.match(r"[-+]?[0-9]{1,18}", self.values[key])
        number = int(digits[0]) if digits else 0
        least, most = _BOUNDS.get(key, (least, 2**31 - 1))
        if not least <= number <= most and not (number == -1 and key in _MAY_BE_OFF):
            self._replaced[key] = f"which Slurm resets to {default}"
            return default
        if str(number) != self.values[key]:
            self._replaced[key] = f"which Slurm reads as {number}"
        return number

    def seconds(self, key: str, default: int | None) -> int | None:
        """None if it is unlimited. Slurm rounds all but PreemptExemptTime up to whole minutes."""
        if not (text := self.text(key)):
            return default
        if text.lower() in _FOR_EVER:
            return INFINITE if key == "prioritymaxage" else None
        if len(text) > 20 or (seconds := time_setting_s(text)) is None:
            raise self.wrong(key, "minutes, or a time such as 12:00:00 or 7-0")
        if key == "prioritymaxage" and not seconds:
            return 1  # Every job has its full age at once.
        return seconds if key == "preemptexempttime" else -(-seconds // 60) * 60

    def weight(self, key: str) -> float:
        """One entry of a list of TRES weights. That of memory comes out per GB, whatever its unit."""
        if not (match := _WEIGHT.fullmatch(self.text(key, "0").upper())):
            raise self.wrong(key, "a weight such as 2.0, or 0.25G for memory")
        counted_in, wanted_in = (_UNITS["M"], _UNITS["G"]) if key == "mem" else (0, 0)
        weight = float(match[1]) * 1024.0 ** (wanted_in - max(counted_in, _UNITS.get(match[2], 0)))
        if not 0 <= weight <= INFINITE:
            weight = min(max(weight, 0), INFINITE)
            self._replaced[key] = f"replayed as {weight}"
        return weight

    def entries(self, key: str) -> "Keys":
        if key not in self._lists:
            entries = [entry.strip().partition("=") for entry in self.text(key).split(",") if entry.strip()]
            values = {name.lower(): value for name, _, value in entries}
            if key == "schedulerparameters":  # Of a parameter that is given twice, Slurm finds the first.
                values |= {name.lower(): value for name, _, value in reversed(entries)}
            spellings = {name.lower(): name for name, _, _ in entries}
            self._lists[key] = Keys(values, spellings, f"{self.place}, {self.spelling(key)}", is_list=True)
        return self._lists[key]

    def copy(self) -> "Keys":
        """For looking at a value that should still be reported."""
        return Keys(self.values, self._spellings, self.place, self._is_list)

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
                for name, why in entries._replaced.items():
                    site.omit(f"{self.spelling(key)}={entries.written(name)}, {why}", *owners)
            elif key in self._replaced:
                site.omit(f"{self.written(key)}, {self._replaced[key]}", *owners)
            elif key in self._taken or value.lower() in KEYS["neutral"].get(key, ()):
                continue
            elif is_in(key, "scheduling"):
                site.omit(self.written(key), *owners)
            elif not is_in(key, "unrelated"):
                site.omit(f"{self.spelling(key)}, which is not a key that whywait knows", *owners)


def is_in(key: str, group: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in KEYS[group])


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

    def omit_the_rest(self, site: Translation, *owners: str) -> None:
        super().omit_the_rest(site)
        for name, partition in self.partitions.items():
            partition.omit_the_rest(site, f"partition {name}")
        if self.parsed.nodes or self.partitions:
            site.omit("The nodes, with their partitions, features and weights: the cluster is the trace's")
        for name in self.parsed.missing_includes:
            site.omit(f"Include {name}, which is not in the same folder")
