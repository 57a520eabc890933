"""The examples of a page of the manual. docs/architecture.md says how to write one.

`python tests/support/manual.py PAGE` prints them as one shell script, at their full size.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

FENCE = re.compile(
    r"(?:<!-- (?:not run|run by): ([^\n]+) -->\s*)?^( *)```(\w*)[^\n]*\n(.*?)^\2```", re.S | re.M
)
COMMAND = re.compile(r"^[^\n]*<<'(\w+)'\n.*?^\1$|^(?:\\\n|[^\n])+", re.S | re.M)


@dataclass(frozen=True)
class Example:
    line: int
    language: str
    text: str
    why_not_run: str

    @property
    def file(self):
        """The name in a first line such as `# sweep.yaml`."""
        named = re.match(r"# ([\w-]+\.(?:py|yaml))\n", self.text)
        return named and named[1]

    @property
    def commands(self):
        found = (match[0].replace("\\\n", "") for match in COMMAND.finditer(self.text))
        return [command for command in found if not command.startswith("#")]

    def as_shell(self):
        if self.language == "sh":
            return self.text
        return f"{f'cat > {self.file}' if self.file else 'python -'} <<'END'\n{self.text}END\n"


def examples_in(page):
    """Blocks of `text` and `latex` show output, and are no examples."""
    text = Path(page).read_text("utf-8")
    return [
        Example(text.count("\n", 0, match.start(4)), match[3], dedent(match[4]), match[1] or "")
        for match in FENCE.finditer(text)
        if match[3] not in ("text", "latex")
    ]


if __name__ == "__main__":
    print(*(each.as_shell() for each in examples_in(sys.argv[1]) if not each.why_not_run), sep="")
