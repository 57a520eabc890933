"""A column of any format. Text stays as it was written until numbers or labels are asked of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.factors import NO_LABEL, NO_NUMBER, tells_apart
from hfsweep.datasets.formats.arrays import row_number
from hfsweep.datasets.formats.numerals import AMOUNT, Ambiguous, decimal_mark, is_number, number

LARGEST = 1e30  # differences and sums of such values still fit in float32
FEW_AMOUNTS = 20  # no more may be the names of classes, as 5% and 10% are
TRUTH = {"true": "1", "false": "0"}


def is_quantity(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def as_floats(cells: pa.Array) -> Array:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


@dataclass(frozen=True)
class Column:
    name: str
    cells: pa.Array
    place: Callable[[int], str] = row_number
    decimal: str | None = "."  # the mark in the rest of its file; None if that does not show
    is_index: bool = False  # the file says that it names the rows
    is_categorical: bool = False  # the file says that its values are classes
    may_mix: bool = False  # no one typed its cells, so a word among numbers is a class and no slip
    order: tuple[str, ...] = ()  # of its classes, if the file gives one

    @classmethod
    def of(cls, name: str, cells: pa.Array | Array) -> "Column":
        if may_mix := isinstance(cells, np.ndarray):
            native = cells.astype(cells.dtype.newbyteorder("="))
            cells = pa.array(np.char.decode(cells) if cells.dtype.kind == "S" else native)
        if not pa.types.is_dictionary(cells.type):
            return cls(name, cells, may_mix=may_mix)
        order = tuple(map(str, cells.dictionary.to_pylist())) if cells.type.ordered else ()
        return cls(name, cells.dictionary_decode(), is_categorical=True, order=order)

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Array) -> "Column":
        """The row -1 has no value."""
        cells = self.cells.take(pa.array(rows, mask=rows < 0))
        return replace(self, cells=cells, place=lambda row: self.place(int(rows[row])))

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.place(row)}: {self.name} {problem}")

    @cached_property
    def _words(self) -> tuple[list[str], Array]:
        """Its distinct cells in the order of their first rows, and which of them each row has."""
        cells = self.cells
        if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
            values = cells.to_pylist()
            cells = pa.array(["" if v is None or v != v else str(v) for v in values], pa.string())
        encoded = cells.fill_null("").dictionary_encode()
        words = [normalize("NFC", word.strip()) for word in encoded.dictionary.to_pylist()]
        return words, encoded.indices.to_numpy()

    def _first_row(self, word: int) -> int:
        return int((self._words[1] == word).argmax())

    def text(self) -> Array:
        words, rows = self._words
        return np.array(words, object)[rows]

    @cached_property
    def distinct(self) -> int:
        return len(set(self._words[0]))

    @cached_property
    def is_empty(self) -> bool:
        return all(word in NO_LABEL for word in self._words[0])

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most of its values are numbers. Then all must be, unless they are classes."""
        if is_quantity(self.cells.type) or pa.types.is_nested(self.cells.type):
            return is_quantity(self.cells.type)
        words, rows = self._words

        def vote(word: str) -> int:
            # So many amounts are measurements that need mending. As text, they would be passed over.
            is_amount = len(words) > FEW_AMOUNTS and AMOUNT.fullmatch(word)
            return 0 if word.casefold() in NO_NUMBER else 1 if is_amount or is_number(word) else -1

        votes = list(map(vote, self._numerals))
        return bool(np.bincount(rows, minlength=len(words)) @ np.array(votes) > 0)

    @cached_property
    def _numerals(self) -> list[str]:
        words = self._words[0]
        if all(word.casefold() in (*TRUTH, *NO_NUMBER) for word in words):
            return [TRUTH.get(word.casefold(), word) for word in words]
        return words

    def numbers(self, advice: str = "") -> Array:
        """With NaN where there is no value. `advice` goes with the refusal of a word."""
        values = as_floats(self.cells) if is_quantity(self.cells.type) else self._parsed(advice)
        if (huge := abs(values) >= LARGEST).any():
            row = int(huge.argmax())
            raise self.error(row, f"is {self.text()[row]!r}; numbers must be below {LARGEST:g}")
        return values

    def _parsed(self, advice: str) -> Array:
        words = ["nan" if word.casefold() in NO_NUMBER else word for word in self._numerals]
        for at, word in enumerate(words):
            if not is_number(word):
                raise self.error(self._first_row(at), f"is {word!r}, not a number{advice}")
        mark = decimal_mark(words, self.decimal)
        if isinstance(mark, Ambiguous):
            raise self.error(self._first_row(mark.row), mark.problem)
        return np.array([number(word, mark) for word in words], float)[self._words[1]]

    def labels(self, are_classes: bool = False) -> Array:
        """Numbers, or else text as it was written. Spellings that numbers would merge stay text."""
        if is_quantity(self.cells.type):
            are_exact = (
                not pa.types.is_integer(self.cells.type) or not (abs(self.numbers()) >= 2**53).any()
            )
            return self.numbers() if are_exact else self.text()
        is_text = not self.is_numeric or self._numerals != self._words[0]
        if is_text or are_classes or self.is_categorical or self.may_mix:
            return self.text()
        values = self.numbers("; if these are the names of classes, list it under `unordered`")
        first_rows = np.unique(self._words[1], return_index=True)[1]
        read = dict(zip(self._words[0], values[first_rows].tolist(), strict=True))
        return values if tells_apart(read, len(self)) else self.text()
