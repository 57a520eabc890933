"""The hash behind every id."""

import hashlib
import json


def digest(value: object, digits: int = 16) -> str:
    """A hash of a JSON value that does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:digits]
