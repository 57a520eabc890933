"""An archive reproduces its sweep on a machine that has neither its spec, its code nor its data."""

import hashlib
import io
import json
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hfsweep.orchestrator import open_sweep
from support.sweeps import command
from support.vectors import FACTORS, ROWS, write_tiny, written

TERM = """\
import json, os
from pathlib import Path
from hfsweep.trainer import SimpleTerm
Path(os.environ["RAN"]).touch()
SCALE = json.loads(Path(__file__).with_name("scale.json").read_text())

class Mine(SimpleTerm):
    def loss_of_one(self, batch):
        return SCALE * batch.mean.abs().sum(1).mean()
"""


@pytest.fixture
def authors(tmp_path, monkeypatch, data_home, no_mlflow):
    """Gives the scores. Only the archives, and the data under another path, are left."""
    monkeypatch.setenv("RAN", str(tmp_path / "ran"))
    Path("author").mkdir()
    monkeypatch.chdir("author")
    Path("shared_term.py").write_text(TERM)
    Path("scale.json").write_text("3")
    np.save("rows.npy", ROWS)
    pd.DataFrame(FACTORS, columns=["a", "b"]).to_csv("labels.csv", index=False)
    data = [{"dataset": "rows.npy", "labels": "labels.csv"}]
    spec = write_tiny(seeds=1, data=data, methods={"mine": {"shared_term:Mine": {}}})
    command("run", spec, "--in-process")
    command("export", "small", "../bare.tar")
    command("export", "small", "../whole.tar.gz", "--with-data")
    scores = open_sweep("small").trials.set_index("trial_id")["mcc"].to_dict()
    monkeypatch.chdir("..")
    Path("author").rename("gone")
    Path("ran").unlink()
    shutil.rmtree(data_home)
    sys.modules.pop("shared_term")
    yield scores
    sys.modules.pop("shared_term", None)


def test_it_runs_by_name_with_more_seeds_but_only_when_trusted(authors):
    command("import", "whole.tar.gz", "--name", "theirs")
    assert "--trust-plugins" in command("run", "theirs", "--in-process", status=2).stderr
    assert not Path("ran").exists()

    command("import", "whole.tar.gz", "--name", "theirs", "--trust-plugins")
    before = written()
    command("run", "theirs", "--in-process")
    assert written() == before
    shutil.rmtree("runs/trials")
    command("run", "theirs", "--in-process", "--set", "seeds=2")
    now = open_sweep("theirs").trials.set_index("trial_id")["mcc"].to_dict()
    assert len(now) == 2 and now.items() > authors.items()
    command("export", "theirs", "again.tar", "--with-data")


def test_without_its_data_the_refusal_names_the_file_and_its_fingerprint(authors):
    command("import", "bare.tar", "--trust-plugins")
    key = hashlib.sha256(Path("gone/rows.npy").read_bytes()).hexdigest()
    np.save("rows.npy", ROWS[::-1])
    said = command("plan", "small", status=2).stderr
    assert "rows.npy has other content" in said and key in said
    for name in ("rows.npy", "labels.csv"):
        shutil.copy(Path("gone", name), name)
    before = written()
    command("run", "small", "--in-process")
    assert written() == before


def rewrite(change):
    with tarfile.open("whole.tar.gz") as source, tarfile.open("changed.tar", "w") as target:
        for member in source:
            member.name, content = change(member.name, source.extractfile(member).read())
            member.size = len(content)
            target.addfile(member, io.BytesIO(content))


def test_an_archive_is_checked_before_anything_is_written_or_run(authors, data_home):
    for change in (
        lambda name, content: (name, content + b"1,1" if name.endswith("labels.csv") else content),
        lambda name, content: (name.replace("rows.npy", "../../../rows.npy"), content),
        lambda name, content: (name.replace("rows.npy", "other.npy"), content),
    ):
        rewrite(change)
        assert "not imported" in command("import", "changed.tar", status=2).stderr
        assert not [*data_home.rglob("*.*"), *Path("runs").glob("[st]*/*/*.json")]

    def without_its_plugins(name, content):
        if name == "sweep.json":
            sweep = json.loads(content)
            sweep["plan"] |= {"plugins": "", "plugin_files": {}, "trusted": True}
            content = json.dumps(sweep).encode()
        return name, content

    rewrite(without_its_plugins)
    shutil.copy("gone/shared_term.py", ".")
    command("import", "changed.tar")
    assert "--trust-plugins" in command("plan", "small", status=2).stderr
    assert not Path("ran").exists()
