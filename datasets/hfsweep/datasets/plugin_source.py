"""The released path of `hfsweep.core.plugin_source`."""

from hfsweep.core.plugin_source import files_of

__all__ = ["files_of"]
