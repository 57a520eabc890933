"""A sweep's record from the manifest of formats 1 and 2, which held its plan and its rounds together."""

import json
from collections import defaultdict
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from hfsweep.orchestrator.spec.document import parse
from hfsweep.orchestrator.spec.plan import Candidate, Cell, CellEntry, Plan, Request, SearchEntry
from hfsweep.orchestrator.store.choices import Choice, Entrant, Ground, Round, Standing, Sweep

MOVED = {"hfsweep.datasets.files:DataFile": "hfsweep.datasets.sources.files:DataFile"}
KEPT = ("name", "spec", "columns", "datasets", "metrics", "plugins", "plugin_files", "provenance")
Json = dict[str, Any]


def sweep_of(content: bytes) -> Sweep:
    """What was chosen on tuning seeds stays chosen. The other rules choose again when it is opened."""
    manifest: Json = json.loads(content)
    for record in (dataset["record"] for dataset in manifest["datasets"].values()):
        record["type"] = MOVED.get(record["type"], record["type"])
    contests = {Cell(*each["cell"]): each for each in manifest.get("contests", ())}
    arms, searches = defaultdict[Cell, list[Json]](list), defaultdict[Cell, list[SearchEntry]](list)
    for arm in manifest["arms"]:
        arms[Cell(arm["dataset"], arm["correlation"], arm["method"])].append(arm)
    for each in manifest["searches"]:
        searches[Cell(*each["cell"])].append(
            SearchEntry(each["id"], each["budget"], each["finalists"])
        )
    entries, choices = [], []
    for cell in dict.fromkeys([*arms, *searches]):
        candidates = tuple(_candidate(arm, manifest) for arm in arms[cell])
        is_fitted = candidates and not candidates[0].is_trained and cell not in contests
        seeds = tuple(candidates[0].trials if is_fitted else manifest["seeds"])
        if (
            is_fitted and {*manifest["seeds"]} <= {*seeds} and contests
        ):  # it has tuning seeds elsewhere
            seeds = tuple(seed for seed in seeds if seed < 1000 or seed in manifest["seeds"])
        entry = CellEntry(cell, seeds, candidates, (*searches[cell],), 0 if is_fitted else None)
        entries.append(entry)
        choices.append(
            _choice(entry, contests.get(cell), manifest["report"].get("selection", "oracle"))
        )
    return Sweep(replace(_plan(manifest), cells=tuple(entries)), tuple(choices))


def _plan(manifest: Json) -> Plan:
    spec = parse(manifest["spec"], manifest["name"]).plain() or {}
    contests = manifest.get("contests", ())
    races = bool(spec.get("race"))
    first_seeds = len(contests[0]["rounds"][0][1]) if contests and not races else None
    plan = {key: manifest[key] for key in KEPT} | {
        "cells": [],
        "report": {key: value for key, value in manifest["report"].items() if key != "intervals"},
        "tuning": {"race": races, "tuning_seeds": spec.get("tuning_seeds", first_seeds)},
        "tuned_on": str(spec.get("tuned_on", "")).strip(),
        "trusted": manifest.get("trusted", True),
        "cautions": manifest.get("cautions", ()),
        "defaults": int(manifest.get("former_defaults") is not None),
    }
    return TypeAdapter(Plan).validate_python(plan)


def _candidate(arm: Json, manifest: Json) -> Candidate:
    recipe = manifest["recipes"][arm["recipe"]]
    steps, _, requests = recipe["target"]
    return Candidate(
        recipe=arm["recipe"],
        parameters=recipe["parameters"],
        steps=steps or None,
        requests=tuple(Request(*request[:4]) for request in requests),  # format 1 had two keys
        label=arm["configuration"],
        edges=tuple(arm.get("edges", ())),
        trials=dict(zip(recipe.get("seeds") or manifest["seeds"], recipe["trials"], strict=True)),
    )


def _choice(entry: CellEntry, contest: Json | None, rule: str) -> Choice:
    has_searched = entry.searches and entry.candidates
    grounds = [Ground("", "median", "tuning", is_search=True)] if has_searched else []
    left_behind = sum(max(0, search.budget - search.finalists) for search in entry.searches)
    choice = Choice(
        entry.cell, rule, grounds=(*grounds,), tried=len(entry.candidates) + left_behind
    )
    reached = {each.recipe: [] if contest else [*entry.seeds] for each in entry.candidates}
    if contest:
        entrants, rounds = contest["recipes"], []
        for number, (_, seeds) in enumerate(contest["rounds"][: len(contest["rankings"]) + 1]):
            reached |= dict.fromkeys(entrants, seeds)
            if ranking := [Standing(*each) for each in (contest["rankings"][number:] or [[]])[0]]:
                size = (contest["rounds"][number + 1 :] or [[1]])[0][0]
                rounds.append(
                    Round(tuple(seeds), (*ranking,), 0 if ranking[0].value is None else size)
                )
                entrants = [each.recipe for each in ranking[: rounds[-1].go_on]]
        if len(rounds) == len(contest["rounds"]) or not entrants:
            reached |= {winner: [*reached[winner], *entry.seeds] for winner in entrants}
            choice = replace(
                choice,
                winners={seed: winner for seed in entry.seeds for winner in entrants},
                grounds=(*grounds, Ground(contest["score"], "mean", "tuning")),
                rounds=tuple(rounds),
                is_final=True,
            )
    entrants = [
        Entrant(
            each.recipe,
            tuning={s: each.trials[s] for s in reached[each.recipe] if s not in entry.seeds},
            shown={s: each.trials[s] for s in reached[each.recipe] if s in entry.seeds},
        )
        for each in entry.candidates
    ]
    return replace(choice, entrants=tuple(entrants))
