"""The hash behind every id."""

import hashlib
import json
from collections.abc import Mapping


def digest(value: object, digits: int = 16) -> str:
    """A hash of a JSON value that does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:digits]


def digest_of_files(files: Mapping[str, bytes]) -> str:
    return digest({name: hashlib.sha256(content).hexdigest() for name, content in files.items()})
