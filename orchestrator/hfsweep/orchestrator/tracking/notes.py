"""Descriptions, which hfsweep and its users both write in."""

import re
from collections.abc import Mapping
from difflib import get_close_matches

from hfsweep.orchestrator.tracking import tags

EDITED = "> Edited in an earlier version: "


def our_part(written: Mapping[str, str], beside: Mapping[str, str] = {}) -> str:
    """What hfsweep last put into the description that these tags hold.

    The first release kept no copy of its text, but wrote the same to the run and the experiment.
    """
    notes = (each.get(tags.NOTE, "") for each in (written, beside))
    looks_ours = [note for note in notes if re.search(r"over seeds \(n=|^See table.md", note)]
    return written.get(tags.OUR_NOTE, min(looks_ours, key=len, default="")).strip()


def rewritten(note: str, earlier: str, ours: str) -> str:
    """The description with `ours` in place of `earlier`, and with all that a user has typed.

    A line of ours that a user edited may hold old numbers, so it is kept as a quotation.
    A description with nothing of ours in it is the user's, and stays as it is.
    """
    note, ours = note.replace("\r\n", "\n"), ours.strip()
    if not note.strip():
        return ours
    if earlier and earlier in note:
        return note.replace(earlier, ours)
    lines, our_lines = note.split("\n"), {line for line in earlier.split("\n") if line.strip()}
    missing, before, edited, after = our_lines - {*lines}, list[str](), [], list[str]()
    theirs = before
    for line in lines:
        if line in our_lines:
            theirs = after
        elif not line.startswith(EDITED) and get_close_matches(line, missing, 1, 0.7):
            theirs = after
            edited.append(EDITED + line)
        else:
            theirs.append(line)
    if theirs is before:
        return note
    parts = "\n".join(before), ours, *edited, "\n".join(after)
    return re.sub(r"\n{3,}", "\n\n", "\n\n".join(parts)).strip("\n")
