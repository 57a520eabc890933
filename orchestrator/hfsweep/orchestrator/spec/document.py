"""A spec's text as items that know their place: read from YAML or a dict, extended, and overridden."""

import io
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from os import PathLike, fspath
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from hfsweep.core.component import Component, register
from hfsweep.core.errors import InputError, choose
from hfsweep.core.terminal import printable
from hfsweep.orchestrator.spec.settings import KEYS, SECTIONS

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
            raise self.error("expected a name here, and not a list or a mapping.")
        return self.checked_label(self.text)

    def checked_label(self, text: str) -> str:
        if not text.strip() or len(text) > 100 or not text.isprintable():
            raise self.error("a name must have 1 to 100 printable characters")
        return text.strip()

    def each(self) -> list["Item"]:
        """A list's items; anything else stands for a list of one."""
        if self.value == []:
            raise self.error("the list is empty. Give it an entry, or remove the key.")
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
                    f"{self.key} is a list, so name a position from 0 to "
                    f"{len(self.value) - 1} after it."
                )
            items = list(self.value)
            items[int(head)] = items[int(head)].with_value(rest, new)
            return replace(self, value=items)
        entries = self.entries()
        head = next((key for key in entries if key.casefold() == head.casefold()), head)
        inner = entries.get(head, replace(new, value=None))
        return replace(self, value=entries | {head: inner.with_value(rest, new)})


MAX_BYTES = 1_000_000
MAX_VALUES = 1_000_000  # with aliases written out


def read_document(path: Path) -> Item:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{path}: a spec may not be over 1 MB. Is this a data file? `hfsweep init` writes a "
            "spec for one."
        )
    return parse(content, str(path))


def overridden(document: Item, assignment: str) -> Item:
    """With `train.steps=100` applied."""
    path, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set {assignment}: write this as KEY=VALUE, such as train.steps=100.")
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
        if split := _split_number(node):
            at, text = split
            whole = text.replace(",", "" if re.search(r"[1-9]\d*,\d{3}\b", text) else ".")
            raise replace(place, line=at + 1 if place.line else 0).error(
                f"{text} may be the one number {whole}, or the two {text.replace(',', ' and ')}; "
                "write it without the comma, or put a space after it"
            )
        if not isinstance(node, MappingNode):
            items = [convert(item, key, item.start_mark.line) for item in node.value]
            return replace(place, value=items)
        merged: dict[str, Item] = {}
        entries: dict[str, Item] = {}
        for name, inner in node.value:
            if not isinstance(name, ScalarNode):
                raise place.error("a key must be a plain name, and not a list or a mapping.")
            if str(name.tag).endswith(":merge"):
                for base in reversed(convert(inner, key, name.start_mark.line).each()):
                    merged |= base.entries()
                continue
            item = convert(
                inner, f"{key}.{name.value}" if key else name.value, name.start_mark.line
            )
            if name.value in entries:
                first = entries[name.value].line
                raise item.error(
                    f"duplicate key {name.value!r}, first given in line {first}. Remove one of "
                    "them."
                )
            entries[name.value] = item
        return replace(place, value=merged | entries)

    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(content)
        if root and _expanded_size(root, {}) > MAX_VALUES:
            raise InputError(
                f"{file}: its aliases expand to over {MAX_VALUES:,} values, which is too many for "
                "a spec."
            )
        return convert(root, key, root.start_mark.line) if root else Item(None, "", file, 0, key)
    except RecursionError:
        raise InputError(
            f"{file}: the YAML is nested too deeply, or an alias refers to itself."
        ) from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = (
            getattr(error, "problem", None) or f"{str(error).splitlines()[0]}; save it as UTF-8"
        )
        raise InputError(
            f"{file}:{mark.line + 1 if mark else 1}: not valid YAML: {problem}"
        ) from None


def _split_number(node: Node) -> tuple[int, str] | None:
    """YAML cuts 1,000 in two. [100,200] is a list, but not so [100, 1,500] or [1,000]."""
    is_list = not isinstance(node, MappingNode)
    parts = node.value if is_list else [part for entry in node.value for part in entry]
    gaps = [(a, b, b.start_mark.index - a.end_mark.index) for a, b in pairwise(parts)]
    for first, second, gap in gaps if getattr(node, "flow_style", False) else ():
        text = f"{first.value},{second.value}"
        if gap != 1 or not isinstance(first, ScalarNode) or first.style:
            continue
        stands_out = not is_list or any(other > 1 for _, _, other in gaps)
        is_grouped = re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}(\.\d+)?", text)
        if re.fullmatch(r"[+-]?\d+,0\d+(\.\d+)?", text) or (is_grouped and stands_out):
            return first.start_mark.line, text
    return None


def _expanded_size(node: Node, known: dict[int, int]) -> int:
    if isinstance(node, ScalarNode):
        return 1
    if id(node) not in known:
        inner = [value for _, value in node.value] if isinstance(node, MappingNode) else node.value
        known[id(node)] = 1 + sum(_expanded_size(each, known) for each in inner)
    return known[id(node)]


def inline(value: object) -> str:
    """As YAML on one line. Text is quoted unless it can only be read as that text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(k)}: {inline(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    is_word = re.fullmatch(r"([^\W\d_]|\.?/)[\w./-]*", value)
    if is_word and value.lower() not in ("true", "false", "null"):
        return value
    return printable(json.dumps(value, ensure_ascii=False))


def to_yaml(value: object) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(value, text)
    return text.getvalue()


def from_python(spec: Mapping[Any, Any]) -> Item:
    classes: dict[str, type] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, Component):
            if classes.setdefault(name := register(value), value) is not value:
                raise InputError(
                    f"spec: two different classes are named {name}. Rename one of them."
                )
            return name
        if isinstance(value, Component):  # as a metric, or as a method's only term
            return {plain(type(value)): value.model_dump(mode="json", exclude_defaults=True)}
        if isinstance(value, FunctionType):  # that gives an encoder
            return register(value)
        if isinstance(value, Mapping):
            return {plain(key): plain(each) for key, each in value.items()}
        if isinstance(value, np.generic | np.ndarray) and value.ndim < 2:
            return value.tolist()
        if isinstance(value, list | tuple | range):
            return [plain(each) for each in value]
        if isinstance(value, PathLike):
            return fspath(value)
        if not isinstance(value, str | int | float | None):
            raise InputError(
                f"spec: a spec cannot hold a {type(value).__name__}. Save data as an .npz, "
                "CSV or Parquet file, and give its path."
            )
        return value

    return parse(to_yaml(plain(spec)), "spec")


_PACKAGE = Path(__file__).parents[2]
# A wheel carries them inside the package; a checkout has them at its top.
FOLDER = _PACKAGE / "sweeps" if (_PACKAGE / "sweeps").is_dir() else _PACKAGE.parents[1] / "sweeps"


def locate(spec: str | Path) -> Path:
    path = Path(spec)
    if path.is_file():
        return path
    if path.suffix or path.is_absolute():
        raise InputError(f"{path}: no such file")
    return FOLDER / f"{choose('spec', path.as_posix(), bundled_names())}.yaml"


def bundled_names() -> list[str]:
    return [file.relative_to(FOLDER).with_suffix("").as_posix() for file in FOLDER.rglob("*.yaml")]


def extended(document: Item, folder: Path, above: tuple[Path, ...] = ()) -> Item:
    """The document over the one it `extends`. A list of labels picks among that one's methods."""
    own = document.entries(KEYS)
    if "extends" not in own:
        return replace(document, value=own)
    named = own.pop("extends")
    with named.blamed():
        beside = folder / named.text
        other = beside if beside.is_file() else locate(named.text)
        if other.resolve() in above:
            raise InputError(
                "these specs extend each other in a circle. Remove `extends` from one of them."
            )
    base = extended(read_document(other), other.parent, (*above, other.resolve())).entries()
    for key in SECTIONS:
        if key in own and key in base and all(isinstance(d[key].value, dict) for d in (own, base)):
            own[key] = replace(own[key], value=base[key].value | own[key].value)
    if "methods" in own and "methods" in base and isinstance(own["methods"].value, list):
        known = base["methods"].entries()
        picked: dict[str, Item] = {}
        for item in own["methods"].each():
            if isinstance(item.value, dict):
                picked |= item.entries()
                continue
            with item.blamed():
                label = choose("method", item.text, known)
            picked[label] = known[label]
        own["methods"] = replace(own["methods"], value=picked)
    return replace(document, value=base | own)
