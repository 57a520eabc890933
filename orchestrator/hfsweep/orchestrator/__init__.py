"""Specs, planning, the store, Ray, MLflow, reports and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hfsweep.orchestrator.api import load_results, open_sweep, run
    from hfsweep.orchestrator.models.trained import TrainedModel
    from hfsweep.orchestrator.report.sweep_results import SweepResults
    from hfsweep.orchestrator.store.models import load_model

__all__ = ["SweepResults", "TrainedModel", "load_model", "load_results", "open_sweep", "run"]
_MODULES = {
    "SweepResults": "report.sweep_results",
    "TrainedModel": "models.trained",
    "load_model": "store.models",
    "load_results": "api",
    "open_sweep": "api",
    "run": "api",
}


def __getattr__(name: str) -> Any:
    """On demand, because `hfsweep --help` and `hfsweep score` must start without torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
