"""What the commands print, and what they take by name."""

from pathlib import Path

import numpy as np
import pandas as pd

from hfsweep.orchestrator.cli.common import print_table
from support.sweeps import command, hfsweep

SPEC = """\
sweep: lab
seeds: 3
tuning_seeds: 1
data: [{dataset: toy-mixture, rows: 300}]
train: {steps: 2}
methods: {vae: {kl: {beta: [1, 4]}}, pca: {encoder: pca}}
metrics: [mcc, r2]
report: {figures: false}
"""
CLEAR = "\x1b[2J\x9b\r\u202e"


def test_a_stored_sweep_can_be_shown_otherwise_but_not_changed(no_mlflow):
    Path("lab.yaml").write_text(SPEC)
    command("run", "lab.yaml", "--in-process")
    changes = "--set", "report.statistic=mean-sd", "--set", "report.baseline=PCA"
    by_file = command("report", "lab.yaml", *changes, "--out", "out").stdout
    assert command("report", "lab", *changes, "--out", "out").stdout == by_file
    assert by_file != command("report", "lab", "--out", "out").stdout
    for change in ("seeds=2", "report.selection=oracle", "report.score=r2"):
        assert "YAML file" in command("report", "lab", "--set", change, status=2).stderr
    assert "'pca'" in command("report", "lab", "--set", "report.baseline=pcb", status=2).stderr


def test_control_characters_in_a_file_are_shown_as_escapes(data_home, capsys):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["z0", "z1"])
    frame.assign(kind=[f"a{CLEAR}a", "b"] * 20, size=[0, 0, 1, 1] * 10).to_parquet("lab.parquet")
    Path("lab.yaml").write_text(
        SPEC.replace("toy-mixture, rows: 300", "lab.parquet, factors: [kind, size]")
    )
    refusal = hfsweep("init", f"no{CLEAR}.csv", status=2).stderr
    print_table(CLEAR, [CLEAR], [[CLEAR]])
    for text in (refusal, capsys.readouterr().out, command("plan", "lab.yaml").stderr):
        assert r"\x1b[2J\x9b" in text and not {*CLEAR} & {*text} - {*"[2J"}
