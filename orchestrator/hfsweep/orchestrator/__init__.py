"""Specs, planning, the store, Ray, MLflow, reports and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hfsweep.orchestrator.report.results import load_results
    from hfsweep.orchestrator.store.models import load_model

__all__ = ["load_model", "load_results"]
_MODULES = {"load_model": "store.models", "load_results": "report.results"}


def __getattr__(name: str) -> Any:
    """On demand, because `hfsweep --help` and `hfsweep score` must start without torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
