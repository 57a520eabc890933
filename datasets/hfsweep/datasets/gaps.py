"""The released path of `hfsweep.core.gaps`."""

from hfsweep.core.gaps import widest_gap_triples

__all__ = ["widest_gap_triples"]
