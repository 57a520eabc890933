"""Datasets whose models never see the rows that their scores are tested on."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from hfsweep.core.component import Config
from hfsweep.core.errors import InputError
from hfsweep.core.hashing import hash_of
from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING
from hfsweep.datasets.meaning.copies import hashes_of
from hfsweep.datasets.sampling.folds import Cut, Shortage, cut_into_folds, folds_for
from hfsweep.datasets.sampling.likeness import has_near_repeats
from hfsweep.datasets.sampling.view import view_of
from hfsweep.datasets.source import (
    NO_FOLD,
    TEST,
    TRAIN,
    TUNING,
    UNUSED,
    Dataset,
    Description,
    Source,
    Testing,
)
from hfsweep.datasets.sources.derived import Derived, Split


class Splitting(Config):
    split: bool | Literal["folds"] | None = Field(
        None,
        description="`folds` cuts the rows into six folds: one scores the tuning seeds, and each shown "
        "seed is tested on one of the others. `true` keeps one third out of training, and `false` "
        "trains on all rows; both tune on the test rows. A dataset with a split of its own keeps that "
        "one. Default: `folds`, but `false` for the benchmarks and the toys.",
    )
    fold_seed: NonNegativeInt = Field(0, description="The seed that cuts the rows into folds.")

    def applied_to(self, source: Source) -> Source:
        if self.split is False or (self.split is None and source.has_paper_defaults()):
            return source
        has_split = bool(source.describe().training_rows)
        if self.split is True:
            return source if has_split else Split(base=source)
        if has_split and source.load().has_test_rows():
            return OwnSplit(base=source, seed=self.fold_seed)
        return Folds(base=source, seed=self.fold_seed)


class Folds(Derived):
    """Each trial is scored on one fold, and trained on the others. Too little data is left uncut."""

    name = "folds"
    seed: int = 0

    def declared(self) -> dict[str, Any]:
        """Labels decide the cut, so training reads them through it. A named dataset's are fixed."""
        if not self.fold_count():
            return self.base.declared()
        cut = hash_of(self._cut.folds) if self.fingerprint else self.seed
        return super().declared() | {"settings": cut}

    def testing(self) -> Testing:
        return self._testing

    def describe(self) -> Description:
        return self._description

    def load(self) -> Dataset:
        folds = self._cut.folds if self.fold_count() else None
        return replace(self.base.load(), description=self._description, folds=folds)

    @cached_property
    def _cut(self) -> Cut:
        data = self.base.load()
        return cut_into_folds(data, data.rows_to_train_on(), self.seed)

    @property
    def _is_at_hand(self) -> bool:
        """Before a download the groups are not known, but each named dataset has enough of them."""
        return bool(self.fingerprint) or self.is_ready()

    @cached_property
    def _testing(self) -> Testing:
        try:
            count = self._cut.count if self._is_at_hand else folds_for(self.base.describe().rows)
        except Shortage as cause:
            return Testing(shortage=str(cause))
        return Testing(count - 1, "tuning")

    @cached_property
    def _description(self) -> Description:
        about, shown = self.base.describe(), self.fold_count()
        if not shown:
            caution = (
                f"{self.testing().shortage}, so models are scored on rows that they trained on"
            )
            return replace(about, cautions=(*about.cautions, caution))
        kept = self._cut.kept_together if self._is_at_hand else ""
        note = (
            f"its rows are cut into {shown + 1} folds{kept}; "
            f"one scores the tuning seeds, and each shown seed is tested on one of the other {shown}"
        )
        return replace(
            about,
            training_rows=(about.training_rows or about.rows) * shown // (shown + 1),
            notes=(*about.notes, note),
            near_repeats=about.near_repeats
            and has_near_repeats(view_of(replace(self.base.load(), folds=self._cut.folds), 0).data),
        )


class OwnSplit(Derived):
    """The data's own split, with rows to tune on, and without test rows that copy training rows."""

    name = "own-split"
    seed: int = 0

    def declared(self) -> dict[str, Any]:
        """A shown trial trains on the same rows as without this class, so it is the same trial."""
        return self.base.declared()

    def testing(self) -> Testing:
        return self._testing

    def describe(self) -> Description:
        return self._description

    def load(self) -> Dataset:
        data = replace(self.base.load(), description=self._description)
        return replace(data, split=self._split, folds=self._tuning[0])

    @cached_property
    def _testing(self) -> Testing:
        left_out = hash_of(self._copied_tests) if len(self._copied_tests) else ""
        return Testing(tuning=hash_of(self._tuning[0]), left_out=left_out)

    @cached_property
    def _description(self) -> Description:
        about, (folds, words) = self.base.describe(), self._tuning
        notes, cautions = list(about.notes), list(about.cautions)
        (cautions if folds is None else notes).append(words)
        if copied := len(self._copied_tests):
            tested = copied + (self._split == TEST).sum()
            cautions.append(
                f"{copied:,} of its {tested:,} test rows are copies of training rows, and are left out"
            )
        is_near = about.near_repeats and has_near_repeats(
            replace(self.base.load(), split=self._split)
        )
        return replace(about, notes=tuple(notes), cautions=tuple(cautions), near_repeats=is_near)

    @cached_property
    def _is_seen(self) -> Array:
        """For each row, whether training sees it or a copy."""
        data = self.base.load()
        hashes = hashes_of(data, np.arange(data.description.rows))
        return np.isin(hashes, hashes[data.split == TRAIN])

    @cached_property
    def _copied_tests(self) -> Array:
        return np.flatnonzero(self._is_seen & (self.base.load().split == TEST))

    @cached_property
    def _split(self) -> Array:
        split = np.array(self.base.load().split)
        split[self._copied_tests] = UNUSED
        if TEST not in split:
            raise InputError(
                f"all {len(self._copied_tests):,} test rows of {self.label()} are copies of training "
                "rows; give it other test rows, or write `split: false` to test on these all the same"
            )
        return split

    @cached_property
    def _tuning(self) -> tuple[Array | None, str]:
        """The tuning rows as `Dataset.folds`, and in words."""
        data = self.base.load()
        training, is_validation = data.rows_to_train_on(), data.split == UNUSED
        is_usable = is_validation & ~self._is_seen
        if data.groups is not None:
            is_usable &= ~np.isin(data.groups, data.groups[training])
        if is_usable.any() and (data.factors[is_usable] != MISSING).any(0).all():
            which = f"{is_usable.sum():,} validation rows"
            if seen := np.count_nonzero(is_validation & ~is_usable):
                which += f"; {seen:,} more repeat a training row or its group"
        else:
            try:
                cut = cut_into_folds(data, training, self.seed)
            except Shortage as cause:
                return None, f"tuning seeds are scored on its test rows, since in training {cause}"
            is_usable = cut.folds == TUNING
            which = f"{is_usable.sum():,} of its training rows, which they do not train on"
            which += cut.kept_together
        folds = np.where(is_usable, TUNING, NO_FOLD).astype(np.int8)
        return folds, f"tuning seeds are scored on {which}"
