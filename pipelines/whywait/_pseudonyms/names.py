"""The pseudonym of one name. It keeps whatever structure of the name the engine reads."""

import hmac
import re
from collections.abc import Callable, Mapping
from functools import cached_property

PSEUDONYM = re.compile(r"\b(user|tenant|pool|qos|node|rack|type|model|job|file|feature)-[0-9a-f]{12,16}\b")

# Words that whywait itself puts in a name's place, or before it.
_OWN_TENANT = re.compile(r"default\Z|cohort:|namespace:|")
_OWN_NODE = re.compile(r"estimated-\d+")
_USUAL_FILE = re.compile(r"(jobs|nodes|quotas|allocations|sacct|sinfo|slurm|gres|README)\.[a-z]+")
_NUMBERED_JOB = re.compile(r"(job|application|[A-Za-z])?[\d_+.,%\[\]-]+(#\d+)?")
_HARDWARE = re.compile(
    r"(?i)[a-z]{0,2}\d+[a-z]{0,2}\d*|(hbm|sxm|rtx|gtx)\d*e?"
    r"|nvidia|amd|intel|tesla|geforce|quadro|titan|instinct|pcie|nvl|mig|ada|ti|gpu"
)


class Pseudonyms:
    """Columns are the trace's. The key is fetched on first use, since most policies name nobody."""

    def __init__(self, fetch_key: Callable[[], bytes]) -> None:
        self._fetch_key = fetch_key

    @cached_property
    def key(self) -> bytes:
        return self._fetch_key()

    @property
    def key_id(self) -> str:
        """Tells keys apart, and gives nothing of them away."""
        return self._digest("key", "")

    def of(self, column: str, name: str) -> str:
        return _RULES[column](self, name) if name else name

    def of_typed(self, column: str, name: str) -> str:
        """In a policy, an objective or a command, the name and its pseudonym both serve."""
        return name if PSEUDONYM.search(name) else self.of(column, name)

    def _digest(self, kind: str, name: str, digits: int = 12) -> str:
        message = f"{kind}\0{name}".encode(errors="surrogatepass")
        return hmac.digest(self.key, message, "sha256").hex()[:digits]

    def _word(self, kind: str, name: str) -> str:
        digits = 16 if kind == "job" else 12  # Ten million ids must not collide.
        return f"{kind}-{self._digest(kind, name, digits)}" if name else name

    def _tenant(self, name: str) -> str:
        own = _OWN_TENANT.findall(name)[0]
        return own + self._word("tenant", name.removeprefix(own))

    def _job_id(self, job_id: str) -> str:
        """Numbers stay, so that a job can be looked up. `#2` marks a name that was used again."""
        if _NUMBERED_JOB.fullmatch(job_id):
            return job_id
        stem = re.sub(r"#\d+\Z", "", job_id)
        return self._word("job", stem) + job_id.removeprefix(stem)

    def _node(self, name: str) -> str:
        """Host, domain and case each have a part, so that a measured host is matched as loosely as before."""
        if _OWN_NODE.fullmatch(name):
            return name
        lower = name.lower()
        domain = f".{self._digest('domain', lower, 6)}" if lower != short_host(lower) else ""
        case = f"+{self._digest('case', name, 6)}" if name != lower else ""
        return f"node-{self._digest('node', short_host(lower))}{domain}{case}"

    def _gpu_type(self, name: str) -> str:
        """The speed model reads the hardware's name. A site's own words, as in a flavor's name, go."""
        words = re.findall(r"[^\W_]+", name)
        kept = [word for word in words if _HARDWARE.fullmatch(word)]
        return name if kept == words else "-".join([*kept, self._word("type", name)])

    def _model(self, text: str) -> str:
        from whywait_replay.policy.research import Speed
        from whywait_replay.speed.catalog import NAME_AND_BATCH, catalog, look_up, plain

        if look_up(catalog(Speed()), text):
            return text
        name = parts[1] if (parts := NAME_AND_BATCH.fullmatch(text.strip())) else text
        return self._word("model", plain(name) or name) + text.strip().removeprefix(name)


def short_host(host: str) -> str:
    return host if re.fullmatch(r"[\d.]+", host) else host.split(".")[0]


def caseless_node(node: str) -> str:
    """Of a node's name, or of its pseudonym."""
    return node.partition("+")[0] if PSEUDONYM.match(node) else node.lower()


def with_words_replaced(text: str, pseudonyms: Mapping[str, str]) -> str:
    """Whole words only, and not the first parts of a dotted key."""
    words = "|".join(map(re.escape, sorted(filter(None, pseudonyms), key=len, reverse=True))) or "(?!)"
    return re.sub(rf"(?<![\w-])({words})(?![\w-]|\.\w)", lambda found: pseudonyms[found[0]], text)


Rule = Callable[[Pseudonyms, str], str]


def _word(kind: str) -> Rule:
    return lambda names, name: names._word(kind, name)


def _each(separator: str, rule: Rule) -> Rule:
    return lambda names, text: separator.join(rule(names, part.strip()) for part in text.split(separator))


def _part(pattern: str, kind: str, count: int = 1) -> Rule:
    return lambda names, text: re.sub(pattern, lambda found: names._word(kind, found[0]), text, count=count)


_RULES: dict[str, Rule] = {
    "user": _word("user"),
    "tenant": Pseudonyms._tenant,
    "parent": Pseudonyms._tenant,
    "pool": _each("|", _word("pool")),
    "qos": _word("qos"),
    "pool_qos": _word("qos"),
    "preempts": _each("|", _word("qos")),
    "node": Pseudonyms._node,
    "only_nodes": _each("|", Pseudonyms._node),
    "without_nodes": _each("|", Pseudonyms._node),
    "features": _each("|", _word("feature")),
    "constraint": _each("|", _each("&", _word("feature"))),
    "flavor": _word("feature"),
    "preemptor": Pseudonyms._job_id,
    "reservation": _word("reservation"),
    "licences": _each("|", _part(r"[^/]+(?=/|:[^:]*$)", "licence", 0)),
    "resource": _part(r"(?:(?<=^licence:)|(?<=/))[^/]+", "licence", 0),
    "predecessor": Pseudonyms._job_id,
    "rack": _each("/", _word("rack")),
    "gpu_type": _each("|", Pseudonyms._gpu_type),
    "model": Pseudonyms._model,
    "name": _word("job"),
    "pods": _each("|", _word("job")),
    "job_id": Pseudonyms._job_id,
    "file": lambda names, name: name if _USUAL_FILE.fullmatch(name) else names._word("file", name),
}
COLUMNS = tuple(column for column in _RULES if column != "file")
