"""The first spec for a dataset, as commented YAML: the usual baselines, at a size that takes minutes."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

from hfsweep.core.terminal import printable
from hfsweep.datasets import Description, Source
from hfsweep.orchestrator.spec.defaults import (
    FEWEST_IMAGE_STEPS,
    FEWEST_VECTOR_STEPS,
    defaults_for,
    hfs_weight,
)
from hfsweep.orchestrator.spec.document import inline
from hfsweep.orchestrator.spec.metrics import FEWEST_ROWS
from hfsweep.orchestrator.spec.settings import Defaulting

WIDEST_RAW = 1024  # values of an observation; scoring more of them takes longer than training
REMARKS = {
    "size": "the side of the images in pixels; 64 shows more, and takes longer",
    "factors": "what the scores look for; models never see them",
    "group": "rows that belong together are never both fitted and tested on",
    "unordered": "these numbers only name classes",
    "ignore": "these columns are not read",
    "keep": "these columns are taken as they are, though they give a factor away",
    "missing_values": "these stand for a missing value",
    "scale": "`common` keeps the order of principal components, and `each` standardises every input",
    "missing": "`drop` leaves out rows that lack a measurement, and `mean` fills them in",
}


def starter_spec(entry: Mapping[str, object], source: Source, are_counts: bool) -> str:
    """`entry` is the dataset's entry in the spec, and `source` is what it reads as."""
    about = source.describe()
    name = (
        re.sub(r"[^\w-]+", "-", Path(str(entry["dataset"])).name.split(".")[0]).strip("-")[:60]
        or "first"
    )
    is_scored = bool(about.space.names) and about.rows >= FEWEST_ROWS
    lines = [
        f"sweep: {inline(name)}",
        f"seeds: {3 if about.is_image else 5}  # enough for a first look; use 10 for a paper",
        *_data(entry, about),
        *_steps(source),
        *_methods(about, is_scored, are_counts),
        *_report(about, is_scored),
    ]
    return "\n".join(lines) + "\n"


def _comment(text: str) -> str:
    return "# " + printable(" ".join(text.split()))


def _data(entry: Mapping[str, object], about: Description) -> list[str]:
    lines = ["", "data:"]
    for key, value in entry.items():
        remark = f"  # {REMARKS[key]}" if key in REMARKS else ""
        if (key, value) == ("group", "none"):
            remark = "  # if rows belong together, as one patient's do, name that column"
        lines.append(f"  {'-' if key == 'dataset' else ' '} {key}: {inline(value)}{remark}")
    if about.shape[2:] == (3,):
        lines += [
            "    # For photographs, try a pretrained network. Use the line below in place of `size`, or",
            "    # give it to `hfsweep init` as --set features=..., which also adapts the methods.",
            "    # features: timm/resnet18.a1_in1k",
        ]
    return lines + [f"    {_comment(f'Warning: {caution}.')}" for caution in about.cautions]


def _steps(source: Source) -> list[str]:
    """Much data would take hours at the default length."""
    most = FEWEST_IMAGE_STEPS if source.describe().is_image else 2 * FEWEST_VECTOR_STEPS
    usual = dict(defaults_for(source, Defaulting()).train).get("steps", math.inf)
    return (
        ["", f"train: {{steps: {most}}}  # a first look; remove this line to train in full"]
        if usual > most
        else []
    )


def _methods(about: Description, is_scored: bool, are_counts: bool) -> list[str]:
    is_tuned = is_scored and not about.is_image
    lines = [""]
    if is_tuned:
        lines += [
            "# `around` tries that weight and one to each side, and goes on outwards while an end wins.",
            "tuning_seeds: 3  # the weights are chosen on seeds and rows that are not shown",
        ]
    elif is_scored:
        lines += ["# These weights are not tuned. Write {around: 4} in place of 4 to tune one."]
    if are_counts:
        lines += [
            "model: {log_counts: true}  # the values look like counts; if not, remove this line"
        ]
    lines += ["methods:"]
    methods = {  # each with the weight that its grid grows from, or that is used without tuning
        "beta-vae": ("kl: {{beta: {}}}", 4),
        "beta-tcvae": ("tc: {{beta: {}}}", 8),
        "hfs": ("kl: {{beta: 0.1}}, hfs: {{gamma: {}}}", hfs_weight(about.shape)),
    }
    for name, (terms, weight) in methods.items():
        value = f"{{around: {weight}}}" if is_tuned else weight
        lines += [f"  {name}: {{{terms.format(value)}}}"]
    if are_counts:
        lines += ["  counts-vae: {negative_binomial: {}, kl: {}}  # scVI's likelihood"]
    if is_scored:
        lines += ["  pca: {encoder: pca}", "  ica: {encoder: ica}"]
    if is_scored and math.prod(about.shape) <= WIDEST_RAW:
        lines += ["  raw: {encoder: raw}  # the input itself, for reference"]
    return lines


def _report(about: Description, is_scored: bool) -> list[str]:
    if not is_scored:
        return [
            "",
            "# These scores need no factors. Those that do also need ten rows or more.",
            "metrics: [reconstruction, variance_explained, kl, active_units]",
        ]
    metrics, scores = ["dci"], ["dci_disentanglement", "dci_informativeness"]
    if len(about.space.names) == 1:  # which DCI cannot score
        metrics = scores = ["sap", "explicitness"]
    return [
        "",
        f"metrics: {inline([*metrics, 'variance_explained'])}",
        "report:",
        f"  score: {inline(scores)}",
        "  baseline: beta-vae  # the other methods are compared with it",
    ]
