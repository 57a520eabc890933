"""`cpu_sized: true` turns a spec into a rehearsal of itself that takes minutes on a laptop."""

from typing import Any

from hfsweep.orchestrator.spec.document import Item, parse, to_yaml

# MPI3D has none, and is left out.
STAND_INS = {"shapes3d": "toy-rooms", "dsprites": "toy-sprites", "dsprites-drawn": "toy-sprites"}
SETTINGS = ["none", "conf-v2"]  # in place of `all`
SAMPLES = {"train_samples": 200, "test_samples": 100}
NOTE = "A CPU-sized rehearsal on stand-in data. Its numbers say nothing about the paper's claims."


def shrink(spec: dict[str, Any], are_images: list[bool]) -> Item:
    """From a spec that has been validated at its full size."""

    def few(settings: Any) -> Any:
        if isinstance(settings, list) and len(settings) > 2:
            return [settings[0], settings[-1]]
        return SETTINGS if settings == "all" else settings

    def ends(value: Any, depth: int) -> Any:
        """Each axis keeps its first and last value; a union keeps all its grids."""
        if isinstance(value, dict):
            if spaced := value.get("logspace") or value.get("linspace"):
                return {"linspace": [*spaced[:2], 2]}
            if "around" in value:
                return value["around"]
            small = {key: ends(inner, depth + 1) for key, inner in value.items()}
            return small | ({"warmup_steps": 2} if value.get("warmup_steps") else {})
        if not isinstance(value, list):
            return value
        if depth == 1:
            return [ends(grid, depth) for grid in value]
        return value[:: max(1, len(value) - 1)]

    def stand_in(entry: dict[str, Any], is_image: bool) -> dict[str, Any]:
        name = STAND_INS.get(entry["dataset"].lower(), entry["dataset"])
        kept = {
            key: few(value) if key in ("correlation", "evaluate_on") else value
            for key, value in entry.items()
        }
        kept = {
            key: value for key, value in kept.items() if key != "name" or name == entry["dataset"]
        }
        return kept | {"dataset": name} | ({"size": 32} if is_image else {})

    small = spec | {
        "sweep": f"{spec['sweep']}-cpu",
        "seeds": 2,
        "data": [
            stand_in(entry, is_image)
            for entry, is_image in zip(spec["data"], are_images, strict=True)
            if not entry["dataset"].lower().startswith("mpi3d")
        ],
        "model": {},  # the default one is small
        "train": {"steps": 5, "batch_size": 16, "lr": 0.002}
        | {key: value for key, value in (spec.get("train") or {}).items() if key == "labels"},
        "methods": ends(spec["methods"], 0),
        "metrics": {name: settings | SAMPLES for name, settings in spec["metrics"].items()},
        "evaluate_on": few(spec.get("evaluate_on", "none")),
        "resources": {"gpu": 0},
        "report": (spec.get("report") or {}) | {"note": NOTE},
    }
    if (spec.get("report") or {}).get(
        "selection", "tuning-seeds"
    ) == "tuning-seeds" and not spec.get("race"):
        small["tuning_seeds"] = 2
    return parse(to_yaml(small), "cpu_sized")
