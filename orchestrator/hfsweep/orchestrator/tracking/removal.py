"""Removing a sweep from MLflow: only what its store made, and only what nothing else needs."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.sweeps import usual_report_files
from hfsweep.orchestrator.tracking import tags
from hfsweep.orchestrator.tracking.ownership import Owner, is_active, is_winners_model, users_text

OUR_FILES = {"traversals.png", "model", "summary.md"}  # of a run, besides the report's


def remove_runs(owner: Owner) -> list[str]:
    """Gives a line for each thing that is kept. The experiment goes if nothing is left in it."""
    if not (experiment := owner.experiment()):
        return []
    client, store, key = owner.client, owner.store, experiment.experiment_id
    (ours, others), models = owner.runs(experiment), owner.models(key)
    reasons = _reasons_to_keep(owner, ours, others, models, key)
    kept = [
        f"the run {run.info.run_name}, {reasons[run.info.run_id]}"
        for run in ours
        if run.info.run_id in reasons
    ]
    going = {run.info.run_id: run for run in ours if run.info.run_id not in reasons}
    if count := sum(is_active(run.info) for run in others):
        kept.append(f"{count:,} runs that this store did not make")
    run_ids = {run.info.run_id for run in ours}
    if count := sum(model.source_run_id not in run_ids for model in models):
        kept.append(f"{count:,} logged models that this store did not make")
    if note := users_text(experiment.tags):
        kept.append("the experiment's description, which someone has written in")

    for model in models:
        if model.source_run_id in going:
            client.delete_logged_model(model.model_id)
    for run in going.values():
        _remove_files(run, store)
    if not kept:
        owner.release(experiment)
        return []
    for run in going.values():
        if is_active(run.info):
            client.delete_run(run.info.run_id)
    if not any(is_active(run.info) and tags.CONTENT in run.data.tags for run in others):
        client.set_experiment_tag(key, tags.NOTE, note)
    return [f"MLflow's experiment {experiment.name} keeps {each}." for each in kept]


def _reasons_to_keep(
    owner: Owner, ours: list[Any], others: list[Any], models: list[Any], experiment_id: str
) -> dict[str, str]:
    """By the id of a run."""
    reasons, report = {}, owner.store.sweep(owner.name).report().keys()
    for run in ours:
        folder = _folder_in(owner.store, run.info.artifact_uri)
        names = {file.name for file in folder.glob("*")} if folder else set()
        is_summary = run.data.tags.get(tags.TRIAL) == tags.SUMMARY
        reported = usual_report_files(names) | report if is_summary else set()
        if added := names - OUR_FILES - reported:
            reasons[run.info.run_id] = f"to which someone added {', '.join(sorted(added))}"
    for run in filter(lambda run: is_active(run.info), others):
        if parent := run.data.tags.get("mlflow.parentRunId"):
            reasons[parent] = f"which is the parent of {run.info.run_name}"
    for model in models:
        if not is_winners_model(model):
            reasons[model.source_run_id] = f"which has the model {model.name}"
    for key, name in owner.registered(experiment_id).items():
        reasons[key] = f"whose model is registered as {name}"
    return reasons


def _remove_files(run: Any, store: Store) -> None:
    """Those in the store's folder. A server's stay until `mlflow gc` is run there."""
    if not (artifacts := _folder_in(store, run.info.artifact_uri)):
        return
    models = artifacts.parent.parent / "models"
    for output in run.outputs.model_outputs if run.outputs else ():
        shutil.rmtree(models / output.model_id, ignore_errors=True)
    shutil.rmtree(artifacts.parent, ignore_errors=True)
    with suppress(OSError):  # it holds other runs' models
        models.rmdir()


def _folder_in(store: Store, uri: str) -> Path | None:
    is_inside = not store.remote and uri.startswith(f"{store.mlflow_artifacts}/")
    return Path(unquote(uri.removeprefix("file://"))) if is_inside else None
