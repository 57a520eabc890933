"""The released path of `hfsweep.core.streams`."""

from hfsweep.core.streams import stream

__all__ = ["stream"]
