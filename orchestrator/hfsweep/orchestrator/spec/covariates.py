"""A method's `given`: the known columns that its decoder, its prior or its terms see."""

from collections.abc import Sequence
from typing import cast, get_args

from hfsweep.datasets import Description, Source
from hfsweep.datasets.sources.files import DataFile
from hfsweep.orchestrator.spec.document import Item
from hfsweep.trainer import Recipe, Term
from hfsweep.trainer.covariates import Covariate, Receiver


def _named(given: Item) -> list[tuple[Receiver, Item]]:
    """A plain list goes to the decoder."""
    lists = (
        given.entries(get_args(Receiver)) if isinstance(given.value, dict) else {"decoder": given}
    )
    return [(cast(Receiver, to), name) for to, names in lists.items() for name in names.each()]


def columns_given(methods: Item) -> list[Item]:
    """The names in every method's `given`."""
    grids = [grid for method in methods.entries().values() for grid in method.each()]
    entries = [
        pair for grid in grids if isinstance(grid.value, dict) for pair in grid.value.items()
    ]
    return [name for key, item in entries if key.lower() == "given" for _, name in _named(item)]


def with_covariates(source: Source, names: Sequence[Item]) -> Source:
    """A file is read again if one of these columns is no factor of it."""
    for name in names if isinstance(source, DataFile) else ():
        about = source.describe()
        known = {each.casefold() for each in (*about.space.names, *about.covariates.names)}
        if name.label().casefold() not in known:
            settings = source.model_dump()
            source = DataFile(**settings | {"covariates": (*settings["covariates"], name.label())})
            with name.blamed():
                source.describe()
    return source


def read_given(given: Item, about: Description) -> tuple[Covariate, ...]:
    found = set()
    for to, name in _named(given):
        with name.blamed():
            found.add(Covariate.of(about, name.label(), to))
    return tuple(sorted(found, key=lambda each: (each.to, each.name)))


def check_given_is_used(given: Item, recipe: Recipe, terms: Sequence[Term]) -> None:
    """`terms` has those with a weight of 0 too, which a grid may try as a control."""
    receivers = {each.to for each in recipe.model.additions.given}
    if "prior" in receivers and not any(t.uses_prior or not t.built_in() for t in recipe.terms):
        raise given.error(
            "no term of this method uses the prior, so this would change nothing; add `kl` or `tc`"
        )
    if "terms" in receivers and all(term.built_in() for term in terms):
        raise given.error(
            "only a term of your own reads `given.terms`, and this method has none, so this would "
            "change nothing; give the column to the `decoder` or the `prior`"
        )
