"""The pilot that a stored sweep is `tuned_on`, as its manifest's spec names it."""

from dataclasses import replace

from hfsweep.orchestrator.spec.document import parse, to_yaml
from hfsweep.orchestrator.spec.manifest import Manifest

KEY = "tuned_on"


def pilot_of(manifest: Manifest) -> str | None:
    item = parse(manifest.spec, manifest.name).entries().get(KEY) if KEY in manifest.spec else None
    return item.label() if item else None


def with_pilot(manifest: Manifest, name: str) -> Manifest:
    if name == pilot_of(manifest):
        return manifest
    spec = parse(manifest.spec, manifest.name).plain()
    return replace(manifest, spec=to_yaml(spec | {KEY: name}))
