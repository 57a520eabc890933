"""YAML values that remember where they were written, so that every error can say so."""

import io
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from hfsweep.datasets.errors import InputError, choose

MAX_BYTES = 1_000_000
MAX_VALUES = 1_000_000  # with aliases written out
M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Item:
    value: Any  # a scalar, a list of items or a dict of items
    text: str  # a scalar as it was typed
    file: str
    line: int
    key: str = ""

    def error(self, message: object) -> InputError:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return InputError(f"{place}: {self.key + ': ' if self.key else ''}{message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Bad input met inside is reported at this item."""
        try:
            yield
        except InputError as error:
            raise self.error(error) from None

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        return [item.plain() for item in self.value] if isinstance(self.value, list) else self.value

    def label(self) -> str:
        if isinstance(self.value, dict | list):
            raise self.error("expected a name")
        return self.checked_label(self.text)

    def checked_label(self, text: str) -> str:
        if not text.strip() or len(text) > 100 or not text.isprintable():
            raise self.error("a name must have 1 to 100 printable characters")
        return text.strip()

    def each(self) -> list["Item"]:
        """A list's items; anything else stands for a list of one."""
        if self.value == []:
            raise self.error("the list is empty")
        return self.value if isinstance(self.value, list) else [self]

    def entries(self, allowed: Iterable[str] | None = None, kind: str = "key") -> dict[str, "Item"]:
        """A mapping's entries; with `allowed`, under those spellings."""
        if not isinstance(self.value, dict | None):
            raise self.error("expected `key: value` entries")
        if allowed is None:
            return dict(self.value or {})
        allowed, entries = list(allowed), {}
        for key, item in (self.value or {}).items():
            with item.blamed():
                key = choose(kind, key, allowed)
            if key in entries:
                raise item.error(f"duplicate key {key!r}")
            entries[key] = item
        return entries

    def build(self, cls: type[M], entries: Mapping[str, "Item"] | None = None, **given: Any) -> M:
        """`cls` from these entries (default: this mapping's own)."""
        entries = self.entries(cls.model_fields) if entries is None else entries
        try:
            return cls(**{key: item.plain() for key, item in entries.items()} | given)
        except ValidationError as error:
            first = error.errors()[0]
            field = str(first["loc"][0]) if first["loc"] else ""
            message = first["msg"].removeprefix("Value error, ")
            message = message[0].lower() + message[1:]
            if field in entries:
                raise entries[field].error(f"{message}, not {first['input']!r:.60}") from None
            raise self.error(f"{field}: {message}" if field else message) from None

    def with_value(self, path: list[str], new: "Item") -> "Item":
        if not path:
            return new
        head, *rest = path
        if isinstance(self.value, list):
            if not head.isdecimal() or int(head) >= len(self.value):
                raise new.error(
                    f"{self.key} is a list; name a position from 0 to {len(self.value) - 1}"
                )
            items = list(self.value)
            items[int(head)] = items[int(head)].with_value(rest, new)
            return replace(self, value=items)
        entries = self.entries()
        head = next((key for key in entries if key.casefold() == head.casefold()), head)
        inner = entries.get(head, replace(new, value=None))
        return replace(self, value=entries | {head: inner.with_value(rest, new)})


def read_document(path: Path) -> Item:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: a spec may not be over 1 MB")
    return parse(content, str(path))


def overridden(document: Item, assignment: str) -> Item:
    """With `train.steps=100` applied."""
    path, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set {assignment}: expected KEY=VALUE, such as train.steps=100")
    return document.with_value(path.strip().split("."), parse(text, "--set", path.strip()))


def parse(content: bytes | str, file: str, key: str = "") -> Item:
    """Bytes come from a file; a string comes from the command line, and has no line numbers."""
    yaml = YAML(typ="safe", pure=True)

    def convert(node: Node, key: str, line: int) -> Item:
        place = Item(None, "", file, line + 1 if isinstance(content, bytes) else 0, key)
        if isinstance(node, ScalarNode):
            try:
                return replace(
                    place, value=yaml.constructor.construct_object(node), text=node.value
                )
            except ValueError as error:
                raise place.error(error) from None
        if not isinstance(node, MappingNode):
            items = [convert(item, key, item.start_mark.line) for item in node.value]
            return replace(place, value=items)
        merged: dict[str, Item] = {}
        entries: dict[str, Item] = {}
        for name, inner in node.value:
            if not isinstance(name, ScalarNode):
                raise place.error("a key must be a plain name")
            if str(name.tag).endswith(":merge"):
                for base in reversed(convert(inner, key, name.start_mark.line).each()):
                    merged |= base.entries()
                continue
            item = convert(
                inner, f"{key}.{name.value}" if key else name.value, name.start_mark.line
            )
            if name.value in entries:
                first = entries[name.value].line
                raise item.error(f"duplicate key {name.value!r}, first given in line {first}")
            entries[name.value] = item
        return replace(place, value=merged | entries)

    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(content)
        if root and _expanded_size(root, {}) > MAX_VALUES:
            raise InputError(f"{file}: its aliases expand to over {MAX_VALUES:,} values")
        return convert(root, key, root.start_mark.line) if root else Item(None, "", file, 0, key)
    except RecursionError:
        raise InputError(f"{file}: nested too deeply, or an alias refers to itself") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = (
            getattr(error, "problem", None) or f"{str(error).splitlines()[0]}; save it as UTF-8"
        )
        raise InputError(
            f"{file}:{mark.line + 1 if mark else 1}: not valid YAML: {problem}"
        ) from None


def _expanded_size(node: Node, known: dict[int, int]) -> int:
    if isinstance(node, ScalarNode):
        return 1
    if id(node) not in known:
        inner = [value for _, value in node.value] if isinstance(node, MappingNode) else node.value
        known[id(node)] = 1 + sum(_expanded_size(each, known) for each in inner)
    return known[id(node)]


def to_yaml(value: object) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(value, text)
    return text.getvalue()
