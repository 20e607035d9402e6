"""What differs in slurm.conf between two variants of a site, as a diff or in words."""

from collections.abc import Iterator
from itertools import groupby

from whywait._policies.changes import Variant, new_nodes
from whywait._systems.common.translation import SitePolicy
from whywait._systems.slurm.conf import PAIR, parse_conf
from whywait._systems.slurm.policy.stored import Origin, origins_in
from whywait_replay.compiled.records import GPU, PLENTY
from whywait_replay.workload import Workload


class ConfEdit:
    def __init__(self, before: Variant, after: Variant) -> None:
        assert isinstance(before[1], SitePolicy) and isinstance(after[1], SitePolicy)
        self.old, self.new = (parse_conf(each.configuration, "slurm.conf") for each in (before[1], after[1]))
        self.origins = origins_in(before[1].configuration)
        self.settings = _changed(self.old.settings, self.new.settings)
        self.partitions = {
            name: keys
            for name, now in self.new.partitions.items()
            if (keys := _changed(self.old.partitions.get(name, {}), now))
        }
        self.nodes = [self._node_line(before[0], *each) for each in new_nodes(before[0], after[0]).items()]
        self.joining: dict[str, list[str]] = {}
        had, has = (dict(zip(each.nodes.name, each.nodes.pools, strict=True)) for each, _ in (before, after))
        for node, pools in has.items():
            for pool in sorted(pools - had.get(node, frozenset())):
                if self.old.partitions.get(pool, {}).get("nodes", "").upper() != "ALL":
                    self.joining.setdefault(pool, []).append(node)

    def _node_line(self, workload: Workload, like: str, names: list[str]) -> str:
        """It states all that its like has, so that no DEFAULT line decides."""
        nodes = workload.nodes
        at = len(nodes.name) - 1 - nodes.name[::-1].index(like)
        own = {key: value for key, value in self.old.nodes.get(like, {}).items() if key != "nodename"}
        keys = {"NodeName": names[0] if len(names) == 1 else f"{names[0][:-1]}[1-{len(names)}]"}
        if own.keys().isdisjoint(["cpus", "procs", "sockets", "corespersocket"]) and nodes.cpus[at] < PLENTY:
            keys["CPUs"] = str(nodes.cpus[at] // GPU)
        if "realmemory" not in own and nodes.memory[at] < PLENTY:
            keys["RealMemory"] = str(nodes.memory[at])
        if "gres" not in own and nodes.gpus[at]:
            keys["Gres"] = ":".join(filter(None, ["gpu", nodes.gpu_type[at], str(nodes.gpus[at])]))
        return self.old.line(keys | own)

    def by_hand(self, back: bool) -> Iterator[str]:
        places = [("", self.old.settings, self.settings)]
        for name, keys in self.partitions.items():
            places.append((f" of the partition {name}", self.old.partitions.get(name, {}), keys))
        for place, was, keys in places:
            for key, value in keys.items():
                if back and key not in was:
                    yield f"remove {self.new.spellings[key]}{place}"
                else:
                    yield f"set {self.new.line({key: was[key] if back else value})}{place}"
        yield from (f"{'remove' if back else 'add'} the line {line}" for line in self.nodes)
        for pool, names in self.joining.items():
            step = "take {} out of" if back else "add {} to"
            yield f"{step.format(','.join(names))} the Nodes of the partition {pool}"

    def _replacements(self) -> dict[Origin, list[str]] | None:
        """New lines stand before a partition's, so that each hunk has a line to match."""
        edits = {key: {key: value} for key, value in self.settings.items() if key in self.origins}
        for name in self.partitions | self.joining:
            listed = [self.old.partitions.get(name, {}).get("nodes", ""), *self.joining.get(name, ())]
            nodes = {"nodes": ",".join(filter(None, listed))} if name in self.joining else {}
            edits[f"partition {name}"] = self.partitions.get(name, {}) | nodes
        added = [
            self.new.line({k: v}) for k, v in self.settings.items() if k not in self.origins
        ] + self.nodes
        quoted = {what: origin for what, origin in self.origins.items() if origin.line is not None}
        anchors = [what for what in (*edits, *quoted) if what.startswith("partition ")] + list(quoted)
        if not edits.keys() <= quoted.keys() or (added and not anchors):
            return None
        found = {
            quoted[what]: [self._with_keys(str(quoted[what].line), keys)] for what, keys in edits.items()
        }
        if added:
            anchor = quoted[anchors[0]]
            found[anchor] = added + found.get(anchor, [str(anchor.line)])
        return found

    def _with_keys(self, line: str, keys: dict[str, str]) -> str:
        missing = dict(keys)
        self.new.spellings.setdefault("nodes", "Nodes")
        for pair in reversed(list(PAIR.finditer(line))):
            if (key := pair[1].lower()) in missing:
                line = line[: pair.start()] + self.new.line({key: missing.pop(key)}) + line[pair.end() :]
        return f"{line.rstrip()} {self.new.line(missing)}" if missing else line

    def diff(self, back: bool) -> list[str]:
        """Empty unless it can hold the whole edit."""
        replacements, lines = self._replacements() or {}, []
        for file, origins in groupby(sorted(replacements), lambda origin: origin.file):
            lines += [f"--- {file}", f"+++ {file}"]
            added = 0
            for origin in origins:
                sides = [(origin.number, [str(origin.line)]), (origin.number + added, replacements[origin])]
                (at, old), (to, new) = sides[:: -1 if back else 1]
                lines += [f"@@ -{at},{len(old)} +{to},{len(new)} @@", *(f"-{line}" for line in old)]
                lines += [f"+{line}" for line in new]
                added += len(replacements[origin]) - 1
        return lines


def _changed(was: dict[str, str], now: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in now.items() if was.get(key) != value}
