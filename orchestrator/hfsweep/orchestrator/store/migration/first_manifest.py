"""A manifest for a sweep of the first release, which kept only its trials and its report."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from hfsweep.core.component import restore
from hfsweep.core.hashing import digest
from hfsweep.datasets import Correlation
from hfsweep.metrics import Metric
from hfsweep.orchestrator.spec import manifest
from hfsweep.orchestrator.spec.document import parse
from hfsweep.orchestrator.spec.manifest import Manifest, Request
from hfsweep.orchestrator.spec.sections import Reporting
from hfsweep.orchestrator.store.backends import Files
from hfsweep.orchestrator.store.folder import UNREADABLE, Folder
from hfsweep.orchestrator.store.sweeps import SweepRecord

Row = dict[str, str]
OVERLAPPED = (
    "The first release tested {} on rows that it had fitted on, so those scores are left out. "
    "Run the spec to score them again; that needs no training."
)


def from_report(record: SweepRecord, files: Files) -> Manifest | None:
    """None if it has no report, or a damaged one. Running its spec then makes a manifest."""
    with suppress(*UNREADABLE, csv.Error):
        return _manifest(record.name, record.report(), files)
    return None


def _manifest(name: str, report: dict[str, bytes], files: Files) -> Manifest:
    trials, scores = _rows(report["trials.csv"]), defaultdict(list)
    for row in _rows(report.get("scores.csv", b"")):
        scores[row["trial_id"]].append(row)
    spec = report.get("spec.yaml", b"{}")
    by_arm: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in trials:
        by_arm[row["dataset"], row["correlation"], row["method"], row["configuration"]].append(row)
    arms, recipes, datasets, metrics, overlapped = [], {}, {}, {}, set()
    columns: dict[tuple[str, str], manifest.ColumnEntry] = {}
    for (dataset, correlation, method, configuration), rows in by_arm.items():
        folders = [Folder(files, f"trials/{row['trial_id']}", set()) for row in rows]
        about = next((f.read_json("trial.json") for f in folders if "trial.json" in f.names()), {})
        if about:
            source = about["dataset"]
            record, identity = {k: source[k] for k in ("type", "settings")}, source["identity"]
            datasets[dataset] = manifest.DatasetEntry(record, identity["kind"], digest(identity))
        datasets.setdefault(
            dataset, manifest.DatasetEntry({"type": dataset, "settings": {}}, "", "")
        )
        if about or (dataset, correlation) not in columns:
            known = columns.get((dataset, correlation))
            training = Correlation(**about.get("correlation", {}))
            evaluations = known.evaluations if known else {}
            columns[dataset, correlation] = manifest.ColumnEntry(
                dataset, correlation, training, evaluations
            )
        requests: dict[Request, None] = {}
        for row, folder in zip(rows, folders, strict=True):
            for key, label, score in _reported(
                folder, scores[row["trial_id"]] or _last_scores(row)
            ):
                metric, tested = score["metric"], bool(score["details"].get("test_samples"))
                short = metric["type"].rpartition(":")[2].lower()
                metrics[short] = _metric(metric, tested)
                overlapped |= {short} if tested else set()
                columns[dataset, correlation].evaluations[label] = Correlation(
                    **score["distribution"]
                )
                requests[Request(score["step"], label, short, digest(key) if tested else key)] = (
                    None
                )
        ids, steps = tuple(row["trial_id"] for row in rows), int(float(rows[0]["train.steps"]))
        settings = {k: _value(v) for k, v in rows[0].items() if v and ("." in k or k == "terms")}
        target = manifest.Target(steps, steps, tuple(requests))
        seeds = tuple(int(row["seed"]) for row in rows)
        recipes[digest(ids, 32)] = manifest.RecipeEntry(ids, settings, target, seeds)
        arms.append(manifest.ArmEntry(dataset, correlation, method, digest(ids, 32), configuration))
    for column in columns.values():
        column.evaluations.update({} if column.evaluations else {"none": Correlation()})
    shown = (parse(spec, name).plain() or {}).get("report") or {}
    return Manifest(
        name=name,
        spec=spec.decode(),
        seeds=tuple(dict.fromkeys(int(row["seed"]) for row in trials)),
        arms=tuple(arms),
        recipes=recipes,
        columns=tuple(columns.values()),
        datasets=datasets,
        metrics=metrics,
        searches=(),
        report=Reporting(**{"selection": "oracle", "intervals": "percentile"} | shown),
        plugins="",
        plugin_files={},
        provenance={
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {},
            "git": None,
        },
        cautions=(OVERLAPPED.format(" and ".join(sorted(overlapped))),) * bool(overlapped),
    )


def _rows(content: bytes) -> list[Row]:
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def _value(cell: str) -> Any:
    with suppress(ValueError):
        return json.loads(cell)
    return cell


def _last_scores(row: Row) -> list[Row]:
    """In the form of scores.csv. Its other columns match no score, and so do no harm."""
    last = {"step": row["train.steps"], "evaluation": "none"}
    return [last | {"score": name, "value": value} for name, value in row.items()]


def _reported(folder: Folder, rows: list[Row]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The key, distribution's label and content of each of a trial's score files that the report shows.

    Another sweep may have scored the trial too, so a file is told by its values.
    """
    stored = {name: folder.read_json(name) for name in folder.names() if name.startswith("score-")}
    for row in rows:
        for name, score in sorted(stored.items()):
            value = score["scores"].get(row["score"])
            is_step = score["step"] == int(float(row["step"]))
            if is_step and value is not None and abs(value - float(row["value"] or "nan")) < 1e-9:
                yield name.removesuffix(".json").rpartition("-")[2], row["evaluation"], score
                break


def _metric(stored: dict[str, Any], is_tested: bool) -> manifest.MetricEntry:
    record = {key: stored[key] for key in ("type", "settings")}
    # A plug-in's code was not kept, so it gets the traits that a metric has by default.
    kind = Metric if ":" in record["type"] else type(restore(Metric, record))
    compares = kind.compare is not Metric.compare
    traits = kind.fractions, kind.lower_is_better, kind.min_factors
    return manifest.MetricEntry(record, *traits, is_tested, compares)
