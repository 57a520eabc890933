"""YAML values that remember where they were written, so that every error can say so."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hfsweep.core.errors import InputError, choose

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
