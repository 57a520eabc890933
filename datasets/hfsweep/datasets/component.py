"""The released path of `hfsweep.core.component`."""

from hfsweep.core.component import Component, Config, find, installed, restore
from hfsweep.core.hashing import digest

__all__ = ["Component", "Config", "digest", "find", "installed", "restore"]
