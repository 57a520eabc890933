"""YAML text, to and from items."""

import io
import json
import re
import warnings
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from hfsweep.core.errors import InputError
from hfsweep.core.terminal import printable
from hfsweep.orchestrator.spec.item import Item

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
