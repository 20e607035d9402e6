"""The JSON or YAML that kubectl writes, as untyped objects. No message quotes a file's values."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import yaml
from pydantic_core import from_json
from yaml.parser import ParserError
from yaml.scanner import ScannerError

from whywait._errors import WhywaitError
from whywait._files.limits import DEEPEST_NESTING
from whywait._systems.kubernetes.api.yaml_limits import EXPORT_AGAIN, check_events


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """To Kubernetes, a bare `=` or `<<` is text, and so is whatever looks like a date."""


for _tag in ("value", "merge", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)
# One JSON value cannot hold this, so it marks where a second dump was appended.
_NEXT_JSON = re.compile(r"\}\s*\n(?=\{)")
_JSON = re.compile(
    r'\s*(\[\s*)?(\{\s*("|\}|\Z)|\]|\Z)'
)  # YAML may begin with a brace too, but quotes no key.


def load_documents(text: str, file: str) -> Iterator[Any]:
    load = _load_json if _JSON.match(text) and "\n---" not in text else _load_yaml
    return (document for document in load(text, file) if document is not None)


def items_of(document: Any, file: str) -> tuple[list[dict[str, Any]], bool]:
    """A document's objects, untyped, and whether it is a listing."""
    listing = {"items": document} if isinstance(document, list) else document
    is_list = isinstance(listing, dict) and "items" in listing
    items = (listing["items"] or []) if is_list else [document]
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise WhywaitError(f"{file}: expected Kubernetes objects or a List of them. {EXPORT_AGAIN}")
    # The API server's own lists name the kind once, as in PodList, and not on each item.
    kind = str(listing.get("kind", "")).removesuffix("List")
    shared = {"kind": kind, "apiVersion": listing.get("apiVersion", "")}
    return [shared | item for item in items], is_list


def kind_of(item: dict[str, Any], place: str, spellings: Mapping[str, str]) -> tuple[str, str]:
    """Its API group and kind. `spellings` gives the kinds that matter, by their lower case."""
    kind, api = item["kind"], item["apiVersion"]
    if not (kind and api and isinstance(kind, str) and isinstance(api, str)):
        raise WhywaitError(f"{place}: `kind` or `apiVersion` is missing. {EXPORT_AGAIN}")
    if not re.fullmatch(r"[A-Za-z0-9-]+", kind) or spellings.get(kind.lower(), kind) != kind:
        raise WhywaitError(f"{place}: the kind {kind!r} is misspelt. Correct it, or export it again.")
    return api.rpartition("/")[0], kind


def _load_json(text: str, file: str) -> Iterator[Any]:
    cuts = [0, *(match.end() for match in _NEXT_JSON.finditer(text)), len(text)]
    for start, end in pairwise(cuts):
        try:
            yield from_json(text[start:end])
        except ValueError as error:
            problem = str(error).replace("recursion limit exceeded", f"nested over {DEEPEST_NESTING} deep")
            first_line = text.count("\n", 0, start) + 1
            where = f" of the dump that begins at line {first_line}" if start else ""
            raise WhywaitError(
                f"{file}: cannot be read as JSON: {problem}{where}. "
                "Correct it, or remove the file if its export was cut short."
            ) from None


def _load_yaml(text: str, file: str) -> list[Any]:
    try:
        check_events(yaml.parse(text, _Loader), file)
        documents = list(yaml.load_all(text, _Loader))
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:
        # The last three come from values such as `!!int x`. Past syntax, PyYAML's words quote the file.
        is_syntax = isinstance(error, ScannerError | ParserError)
        problem = getattr(error, "problem", "") if is_syntax else "a bad alias, tag or character"
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise WhywaitError(
            f"{file}{where}: neither JSON nor valid YAML ({problem}). "
            "Remove any tabs or text around the dump, or export it again if it is cut off."
        ) from None
    # Almost any beginning of YAML is valid YAML. But kubectl writes a listing's kind after its items.
    if any(isinstance(each, dict) and list(each) == ["apiVersion", "items"] for each in documents):
        raise WhywaitError(f"{file} is cut off: no `kind: List` follows its items. {EXPORT_AGAIN}")
    return documents
