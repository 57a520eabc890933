"""`hfsweep init`: a first spec for one's own data."""

import os
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hfsweep.core.errors import InputError
from hfsweep.core.terminal import printable, say, show
from hfsweep.orchestrator.cli.common import default_store, listed

if TYPE_CHECKING:
    from hfsweep.datasets import Source
    from hfsweep.datasets.meaning.survey import Survey
    from hfsweep.datasets.source import Answer
    from hfsweep.datasets.sources.files import DataFile

app = typer.Typer()
Entry = dict[str, Any]  # a dataset's keys in a spec
SPEC = Path("sweep.yaml")
QUESTIONS = {
    "group": "Which column's rows belong together, as one patient's do?",
    "factors": "Which columns are factors, and so no part of the input?",
}
FIRST_SIZE = 32  # of images; at the usual 64, a first run would take half an hour on two cores
FEW_INCOMPLETE = 0.05  # of the rows; dropping more would lose too much


@app.command()
def init(
    data: Annotated[Path, typer.Argument(help="A table, a file of arrays, or a folder of images.")],
    factors: Annotated[
        str | None,
        typer.Option(help="The columns to score as factors, with commas between, or `none`."),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(help="The column whose rows belong together, such as a patient, or `none`."),
    ] = None,
    labels: Annotated[Path | None, typer.Option(help="Another file that has the labels.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Any other key of a dataset, such as rows=columns."
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="The spec to write. It must not exist yet.")] = SPEC,
    yes: Annotated[
        bool, typer.Option("--yes", help="Accept the suggested columns without asking.")
    ] = False,
) -> None:
    """Look at your data, and write a first spec for it.

    The spec compares the usual methods and runs as it is. If the data does not show which columns
    are factors, whether its rows come in groups, or what a value such as -999 means, this command asks.
    """
    if os.path.lexists(out):
        raise InputError(f"{out} exists already. Move it away, or name another file with --out.")
    if not data.exists():
        raise InputError(f"there is no file or folder {data}.")
    from hfsweep.orchestrator import api
    from hfsweep.orchestrator.cli.starter import starter_spec
    from hfsweep.orchestrator.spec.document import overridden, parse

    entry: Entry = {"dataset": _as_seen_from(out, data)}
    entry |= {"labels": _as_seen_from(out, labels)} if labels else {}
    entry |= {} if factors is None else {"factors": _answer("factors", factors)}
    entry |= {} if group is None else {"group": group}
    for assignment in settings or ():
        entry |= overridden(parse("", "--set"), assignment).plain()
    try:
        found, answers = _settle(entry, out, yes), list["Answer"]()
        while _answer_doubts(entry, out, yes, answers):
            source, found = _surveyed(entry, out)
            _settle_gaps(entry, source, found)
        inputs = _source(entry, out).describe().features
        if names := ", ".join(
            n for n in found.left_in if n in inputs and n not in entry.get("keep", ())
        ):
            say(
                f"These columns look like labels, but are used as input: {names}. `ignore` leaves them out."
            )
        text = starter_spec(entry, _source(entry, out), found.are_counts)
    except InputError as error:
        hint = "\nAnswer with --factors or --group, or give any other key as --set KEY=VALUE."
        names_a_key = "`" in str(error) and "--" not in str(error)
        raise InputError(f"{error}{hint if names_a_key else ''}") from None
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("x", encoding="utf-8") as file:
        file.write(text)
    try:
        show(api.plan(out, (), default_store(), show).text())
    except BaseException:
        out.unlink()  # it would stand in the way of the next try
        raise
    show(f"\nWrote {out}. Check its `factors` and `group`, and then run:")
    show(f"  hfsweep run {shlex.quote(str(out))}")


def _as_seen_from(spec: Path, path: Path) -> str:
    """A spec's paths start from its folder. `./` keeps a folder from being taken for a dataset's name."""
    folder, path = spec.parent.resolve(), path.absolute().parent.resolve() / path.absolute().name
    inside = os.path.relpath(path, folder)
    if not inside[0].isalnum():  # it lies elsewhere, or begins as a home folder does
        return str(path)
    return inside if path.suffix else f"./{inside}"


def _source(entry: Entry, spec: Path) -> "Source":
    from hfsweep.orchestrator.spec.data import read_source
    from hfsweep.orchestrator.spec.document import inline, parse

    try:
        return read_source(parse(inline(entry), str(spec)))
    except InputError as error:  # the spec does not exist yet, so it is no place to look
        raise InputError(str(error).removeprefix(f"{spec}: ").removeprefix("dataset: ")) from None


def _surveyed(entry: Entry, spec: Path) -> tuple["DataFile", "Survey"]:
    from hfsweep.datasets.meaning.survey import survey
    from hfsweep.datasets.sources.files import DataFile
    from hfsweep.orchestrator.spec.data import DERIVING

    as_read = {key: value for key, value in entry.items() if key not in DERIVING}
    source = _source(as_read | {"split": False}, spec)  # it cannot be cut before it is understood
    assert isinstance(source, DataFile)
    return source, survey(source.path, source.model_copy(update={"labels": source.label_table}))


def _settle(entry: Entry, spec: Path, yes: bool) -> "Survey":
    """Complete the entry. An answer may change what is found next, so the data is read anew."""
    from hfsweep.datasets.meaning.tables import FOR_TEXT

    has_told_of_text = False
    while True:
        source, found = _surveyed(entry, spec)
        if found.texts and not has_told_of_text:
            has_told_of_text = True
            say(f"The text in {', '.join(found.texts)} is no part of the input. {FOR_TEXT}")
        choices = {"group": found.group, "factors": found.factors}
        doubts = {key: choice for key, choice in choices.items() if choice.doubt}
        if yes or not doubts:
            break
        if not sys.stdin.isatty():
            lines = [f"{QUESTIONS[key]} Here, {choice.doubt}." for key, choice in doubts.items()]
            options = [
                f"--{k} {shlex.quote(','.join(c.names) or 'none')}" for k, c in doubts.items()
            ]
            lines += [f"Nothing was written. Add your answer, such as: {' '.join(options)}"]
            raise InputError("\n".join([f"{source.label()} can be read in two ways.", *lines]))
        key, choice = next(iter(doubts.items()))
        say(f"In {source.label()}, {choice.doubt}.")
        suggestion = printable(", ".join(choice.names)) or "none"
        answer = typer.prompt(f"{QUESTIONS[key]} Type `none` for none", suggestion, err=True)
        entry[key] = _value(key, choice.names) if answer == suggestion else _answer(key, answer)
    for key in ("factors", "group"):
        entry[key] = _value(key, choices[key].names)
        if doubt := choices[key].doubt:
            say(f"In {source.label()}, {doubt}. With --yes, the likelier reading is used.")
    if found.unordered and not source.given("unordered", "order", "cyclic"):
        entry["unordered"] = list(found.unordered)
    if found.are_images and not (source.size or "features" in entry):
        entry["size"] = FIRST_SIZE
    _settle_gaps(entry, source, found)
    return found


def _settle_gaps(entry: Entry, source: "DataFile", found: "Survey") -> None:
    if found.incomplete and not source.missing:
        entry["missing"] = "drop" if found.incomplete <= FEW_INCOMPLETE else "mean"


def _answer_doubts(entry: Entry, spec: Path, yes: bool, given: list["Answer"]) -> bool:
    """Add an answer to each doubt that the converted data raises. Returns whether there was any."""
    from hfsweep.orchestrator.spec.data import as_key

    source = _source(entry, spec)
    about, label = source.describe(), source.label()
    asked = [] if yes else [doubt for doubt in about.doubts if not doubt.is_sure]
    if asked and not sys.stdin.isatty():
        lines = [f"In {label}, {doubt.in_words(partial(_as_option, entry))}." for doubt in asked]
        raise InputError("\n".join([*lines, "Nothing was written. --yes takes each first answer."]))
    for doubt in about.doubts:
        answer, other = doubt.likelier, doubt.other
        if doubt in asked:
            say(f"In {label}, {doubt.in_words(as_key)}.")
            if not typer.confirm("Take the first of these?", default=True, err=True):
                answer = other
        else:
            say(
                f"In {label}, {doubt.finding}. The spec gets {as_key(answer)}; "
                f"write {as_key(other)} instead {other.when}."
            )
        if answer in given:  # or it would be given for ever
            raise InputError(
                f"In {label}, {doubt.finding}, even with {as_key(answer)}; mend the file."
            )
        given.append(answer)
        entry[answer.key] = _added(entry, answer)
    if about.intake.common_scale:
        entry["scale"] = "common"
    return bool(about.doubts)


def _added(entry: Entry, answer: "Answer") -> object:
    if isinstance(answer.value, str):
        return answer.value
    had = entry.get(answer.key, [])
    return [*(had if isinstance(had, list) else [had]), *answer.value]


def _as_option(entry: Entry, answer: "Answer") -> str:
    from hfsweep.orchestrator.spec.document import inline

    return f"--set {shlex.quote(f'{answer.key}={inline(_added(entry, answer))}')}"


def _value(key: str, names: tuple[str, ...]) -> object:
    return list(names) if key == "factors" else (*names, "none")[0]


def _answer(key: str, text: str) -> object:
    is_none = text.strip().casefold() == "none"
    return _value(key, () if is_none else tuple(listed(text) if key == "factors" else [text]))
