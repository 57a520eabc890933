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
from hfsweep.metrics import Metric
from hfsweep.orchestrator.spec.document import parse
from hfsweep.orchestrator.spec.plan import Request
from hfsweep.orchestrator.store.backends import Files
from hfsweep.orchestrator.store.folder import UNREADABLE, Folder
from hfsweep.orchestrator.store.sweeps import SweepRecord

Row = dict[str, str]
OVERLAPPED = (
    "The first release tested {} on rows that it had fitted on, so those scores are left out. "
    "Run the spec to score them again; that needs no training."
)


def from_report(record: SweepRecord, files: Files) -> bytes | None:
    """None if it has no report, or a damaged one. Running its spec then makes a record."""
    with suppress(*UNREADABLE, csv.Error):
        return json.dumps(_manifest(record.name, record.report(), files)).encode()
    return None


def _manifest(name: str, report: dict[str, bytes], files: Files) -> dict[str, Any]:
    trials, scores = _rows(report["trials.csv"]), defaultdict(list)
    for row in _rows(report.get("scores.csv", b"")):
        scores[row["trial_id"]].append(row)
    spec = report.get("spec.yaml", b"{}")
    by_arm: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in trials:
        by_arm[row["dataset"], row["correlation"], row["method"], row["configuration"]].append(row)
    arms, recipes, datasets, metrics, overlapped = [], {}, {}, {}, set()
    columns: dict[tuple[str, str], dict[str, Any]] = {}
    for (dataset, correlation, method, configuration), rows in by_arm.items():
        folders = [Folder(files, f"trials/{row['trial_id']}", set()) for row in rows]
        about = next((f.read_json("trial.json") for f in folders if "trial.json" in f.names()), {})
        if about:
            source = about["dataset"]
            record, identity = {k: source[k] for k in ("type", "settings")}, source["identity"]
            datasets[dataset] = {"record": record, "kind": identity["kind"], "id": digest(identity)}
        datasets.setdefault(
            dataset, {"record": {"type": dataset, "settings": {}}, "kind": "", "id": ""}
        )
        labels = {"dataset": dataset, "correlation": correlation}
        column = columns.setdefault(
            (dataset, correlation), labels | {"training": {}, "evaluations": {}}
        )
        column["training"] = about.get("correlation", column["training"])
        requests: dict[Request, None] = {}
        for row, folder in zip(rows, folders, strict=True):
            for key, label, score in _reported(
                folder, scores[row["trial_id"]] or _last_scores(row)
            ):
                metric, tested = score["metric"], bool(score["details"].get("test_samples"))
                short = metric["type"].rpartition(":")[2].lower()
                metrics[short] = _metric(metric, tested)
                overlapped |= {short} if tested else set()
                column["evaluations"][label] = score["distribution"]
                requests[Request(score["step"], label, short, digest(key) if tested else key)] = (
                    None
                )
        ids, steps = tuple(row["trial_id"] for row in rows), int(float(rows[0]["train.steps"]))
        settings = {k: _value(v) for k, v in rows[0].items() if v and ("." in k or k == "terms")}
        recipes[recipe := digest(ids, 32)] = {
            "trials": ids,
            "parameters": settings,
            "target": [steps, steps, list(requests)],
            "seeds": [int(row["seed"]) for row in rows],
        }
        arms.append(labels | {"method": method, "recipe": recipe, "configuration": configuration})
    for column in columns.values():
        column["evaluations"] = column["evaluations"] or {"none": {}}
    shown = (parse(spec, name).plain() or {}).get("report") or {}
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return {
        "name": name,
        "spec": spec.decode(),
        "seeds": list(dict.fromkeys(int(row["seed"]) for row in trials)),
        "arms": arms,
        "recipes": recipes,
        "columns": list(columns.values()),
        "datasets": datasets,
        "metrics": metrics,
        "searches": [],
        "report": {"selection": "oracle", "statistic": "median-quartiles"} | shown,
        "plugins": "",
        "plugin_files": {},
        "provenance": {"time": now, "versions": {}, "git": None},
        "cautions": [OVERLAPPED.format(" and ".join(sorted(overlapped)))] if overlapped else [],
    }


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


def _metric(stored: dict[str, Any], is_tested: bool) -> dict[str, Any]:
    record = {key: stored[key] for key in ("type", "settings")}
    # A plug-in's code was not kept, so it gets the traits that a metric has by default.
    kind = Metric if ":" in record["type"] else type(restore(Metric, record))
    traits = {name: getattr(kind, name) for name in ("fractions", "lower_is_better", "min_factors")}
    compares = kind.compares()
    return traits | {"record": record, "needs_test": is_tested, "compares": compares}
