"""All text for the terminal passes through here, because it may quote a user's file.

A class label with an escape sequence in it could otherwise clear the screen, or hide a warning.
"""

import re
import sys

# Control characters but for tab and newline, those that reorder text, and bytes that were not UTF-8.
UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""The text, with control characters written as escapes such as `\x1b`."""
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def show(text: str) -> None:
    """Print a command's result, on standard output."""
    print(printable(text), flush=True)  # noqa: T201


def say(text: str) -> None:
    """Print a remark or an error, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)  # noqa: T201
