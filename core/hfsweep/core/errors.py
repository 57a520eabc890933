"""The one error that means "the input is wrong": the command line prints it and exits with 2."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input, with a message that names the cause.

    >>> issubclass(InputError, ValueError)
    True
    """


@contextmanager
def prefixed(place: object) -> Iterator[None]:
    """Bad input met inside is reported with its place."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(place)):
            raise
        raise InputError(f"{place}: {error}") from None


def unknown(kind: str, given: object, choices: Iterable[str]) -> InputError:
    """An error for a name that is not among `choices`, offering a near one."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if not by_folded:
        return InputError(f"unknown {kind} {given!r}; there are none to choose from")
    near = get_close_matches(str(given).casefold()[:100], by_folded, 1, 0.5)
    guess = f"; did you mean {by_folded[near[0]]!r}?" if near else "."
    listed = ", ".join(sorted(by_folded.values())[:40]) + (", ..." if len(by_folded) > 40 else "")
    return InputError(f"unknown {kind} {given!r}{guess} Choices: {listed}")


def choose(kind: str, given: object, choices: Iterable[str]) -> str:
    """The choice that `given` names, ignoring letter case and stray spaces."""
    choices = list(choices)
    if given in choices:
        return str(given)
    matches = [choice for choice in choices if choice.casefold() == str(given).strip().casefold()]
    if len(matches) != 1:
        raise unknown(kind, given, choices)
    return matches[0]
