"""Which software, and which state of the user's own code, produced a result."""

import json
import os
import subprocess
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from hfsweep.orchestrator.settings import GIT

TRAINING = ("hfsweep", "torch", "numpy")
SCORING = (*TRAINING, "scipy", "scikit-learn", "numba")


@cache
def versions(packages: tuple[str, ...]) -> dict[str, str]:
    return {name: found.version for name in packages for found in distributions(name=name)}


def git_state(folder: Path) -> dict[str, Any] | None:
    """Dirty means that a tracked file differs from the commit. None outside a checkout."""
    if GIT in os.environ:
        return dict(json.loads(os.environ[GIT])) or None

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=30)

    try:
        changed = git("status", "--porcelain", "--untracked-files=no")
        return {"commit": git("rev-parse", "HEAD").strip(), "dirty": bool(changed)}
    except (OSError, subprocess.SubprocessError):
        return None
