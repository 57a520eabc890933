"""The released path of `hfsweep.core.errors`."""

from hfsweep.core.errors import InputError, choose, unknown

__all__ = ["InputError", "choose", "unknown"]
