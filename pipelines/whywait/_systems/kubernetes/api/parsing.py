"""From kubectl's documents to typed objects."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import ValidationError

from whywait._errors import WhywaitError
from whywait._systems.kubernetes.api.documents import items_of, kind_of, load_documents
from whywait._systems.kubernetes.api.objects import KINDS, Node, Object, Pod, Workload

Model = TypeVar("Model", bound=Object)

_SPELLINGS = {kind.lower(): kind for _, kind in KINDS}


@dataclass(frozen=True)
class Document:
    objects: list[Object]
    is_list: bool  # a listing, which also says what no longer exists


@dataclass
class Parser:
    """Parses files, sharing each version of an object among the files that repeat it."""

    skipped: Counter[str] = field(default_factory=Counter)  # by kind
    others: dict[str, tuple[str, Any]] = field(default_factory=dict)  # no jobs or nodes; each with its file
    _known: dict[bytes, Object] = field(default_factory=dict)

    def parse(self, text: str, file: str) -> Iterator[Document]:
        for document in load_documents(text, file):
            items, is_list = items_of(document, file)
            found = (self._object(item, f"{file}, item {n}") for n, item in enumerate(items, 1))
            yield Document([each for each in found if each], is_list)

    def _object(self, item: dict[str, Any], place: str) -> Object | None:
        group, kind = kind_of(item, place, _SPELLINGS)
        model = KINDS.get((group, kind))
        if model not in (Workload, Pod, Node) and kind not in ("Event", "Job"):
            self.others.setdefault(repr(item), (place.rpartition(", item")[0], item))
        if model is None:
            self.skipped[kind] += 1
            return None
        # By content, since dumps that were edited or scrubbed no longer keep resourceVersion's promise.
        identity = hashlib.blake2b(repr(item).encode(), digest_size=16).digest()
        if identity not in self._known:
            self._known[identity] = typed(model, item, place)
        return self._known[identity]


def typed(model: type[Model], item: dict[str, Any], place: str) -> Model:
    try:
        return model.model_validate(item)
    except ValidationError as error:
        first, metadata = error.errors(include_input=False)[0], item.get("metadata")
        path = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ")
        named = metadata.get("name") if isinstance(metadata, dict) else None
        name = f" {named}" if isinstance(named, str) else ""
        raise WhywaitError(
            f"{place} ({item['kind']}{name}), {path}: {problem}. Correct the field, or export the file again."
        ) from None
