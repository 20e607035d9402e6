"""From kubectl's documents to typed objects."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pydantic import ValidationError

from whywait._errors import WhywaitError
from whywait._systems.kubernetes.api.core import Claim, Event, Node, Pod, ResourceSlice
from whywait._systems.kubernetes.api.documents import items_of, kind_of, load_documents
from whywait._systems.kubernetes.api.gangs import PodGroup
from whywait._systems.kubernetes.api.kinds import KINDS
from whywait._systems.kubernetes.api.kueue import Workload
from whywait._systems.kubernetes.api.objects import Object, Part, Time

Model = TypeVar("Model", bound=Part)

_SPELLINGS = {kind.lower(): kind for _, kind in KINDS}


@dataclass(frozen=True)
class Document:
    objects: list[Object]
    is_list: bool  # a listing, which also says what no longer exists
    only: str | None = None  # the one kind that the API server listed
    watched: int | None = None  # when a watch reported it
    is_deletion: bool = False


class _Change(Part):
    """A line that the collector wrote. A bookmark says only that it was still watching."""

    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]
    time: Time
    object: dict[str, Any]


@dataclass
class Parser:
    """Parses files, sharing each version of an object among the files that repeat it."""

    skipped: Counter[str] = field(default_factory=Counter)  # by kind
    # The latest version of each object that could configure a scheduler, untyped, after its file's label.
    settings: dict[str, tuple[str, Any]] = field(default_factory=dict)
    _known: dict[bytes, Object] = field(default_factory=dict)

    def parse(self, text: str, file: str) -> Iterator[Document]:
        for document in load_documents(text, file):
            if isinstance(document, dict) and document.keys() == _Change.model_fields.keys():
                yield self._change(typed(_Change, document | {"kind": "change"}, file), file)
                continue
            items, is_list = items_of(document, file)
            found = (self._object(item, file, n) for n, item in enumerate(items, 1))
            only = str(document.get("kind", "")).removesuffix("List") if isinstance(document, dict) else ""
            yield Document([each for each in found if each], is_list, only if is_list and only else None)

    def _change(self, change: _Change, file: str) -> Document:
        items = [] if change.type == "BOOKMARK" else items_of(change.object, file)[0]
        found = [each for item in items if (each := self._object(item, file, 1))]
        return Document(found, False, watched=change.time, is_deletion=change.type == "DELETED")

    def _object(self, item: dict[str, Any], file: str, number: int) -> Object | None:
        place = f"{file}, item {number}"
        group, kind = kind_of(item, place, _SPELLINGS)
        model = KINDS.get((group, kind))
        if model not in (Workload, Pod, Node, PodGroup, Event, Claim, ResourceSlice) and kind != "Job":
            key = repr((group, kind, _metadata(item, "namespace"), _metadata(item, "name")))
            versions = ((file, item), self.settings.get(key, (file, item)))
            self.settings[key] = max(
                versions, key=lambda each: revision(_metadata(each[1], "resourceVersion"))
            )
        if model is None:
            self.skipped[kind] += 1
            return None
        # By content, since dumps that were edited or scrubbed no longer keep resourceVersion's promise.
        identity = hashlib.blake2b(repr(item).encode(), digest_size=16).digest()
        if identity not in self._known:
            self._known[identity] = typed(model, item, place)
        return self._known[identity]


def revision(resource_version: object) -> int:
    """It rises with each change in a cluster. A file that was typed has none."""
    return int(str(resource_version)) if re.fullmatch(r"[0-9]{1,20}", str(resource_version)) else 0


def _metadata(item: dict[str, Any], key: str) -> object:
    return metadata.get(key) if isinstance(metadata := item.get("metadata"), dict) else None


def typed(model: type[Model], item: dict[str, Any], place: str) -> Model:
    try:
        return model.model_validate(item)
    except ValidationError as error:
        first, named = error.errors(include_input=False)[0], _metadata(item, "name")
        path = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ")
        name = f" {named}" if isinstance(named, str) else ""
        raise WhywaitError(
            f"{place} ({item['kind']}{name}), {path}: {problem}. Correct the field, or export the file again."
        ) from None
