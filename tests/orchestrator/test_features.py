"""`features` and `subset`, with a user's own network. test_pretrained.py has the real ones."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from hfsweep.core.component import restore
from hfsweep.core.hashing import digest
from hfsweep.datasets import InputError, Source
from hfsweep.datasets.sources.sprites import DrawnDSprites
from hfsweep.orchestrator import SweepResults
from hfsweep.orchestrator.report.figures.winners import best_trials
from hfsweep.orchestrator.tuning.tuner import load_spec
from hfsweep.trainer.features.source import Features
from support.sweeps import command, summary_of

NETWORK = """
import torch

class Patches(torch.nn.Module):
    '''The mean and the deviation of each colour in each quarter.'''
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Buffer(torch.tensor(float(open("gain.txt").read())))

    def forward(self, pixels):
        quarters = pixels.unflatten(2, (2, -1)).unflatten(4, (2, -1))
        return self.gain * torch.cat([quarters.mean((3, 5)), quarters.std((3, 5))], 1)

def network():
    return Patches()
"""
OWN = {"features": "patches:network", "input_size": 96}


@pytest.fixture(autouse=True)
def own_network(tmp_path, importable, data_home):
    Path("patches.py").write_text(NETWORK)
    Path("gain.txt").write_text("1")
    importable(tmp_path)
    yield
    sys.modules.pop("patches", None)


def by_hand(picture):
    """The shorter side to 96 pixels, the middle square, and then the network's sums in NumPy."""
    width, height = (96 * side // min(picture.size) for side in picture.size)
    pixels = np.asarray(picture.convert("RGB").resize((width, height), Image.Resampling.BICUBIC))
    top, left = round((height - 96) / 2), round((width - 96) / 2)
    quarters = pixels[top : top + 96, left : left + 96].reshape(2, 48, 2, 48, 3) / 255
    both = quarters.mean((1, 3)), quarters.std((1, 3), ddof=1)
    return np.concatenate([each.transpose(2, 0, 1).ravel() for each in both])


def photographs(count=24):
    """Of many sizes, with a grain that 64 pixels would lose."""
    rng, files = np.random.default_rng(0), []
    for n in range(count):
        pixels = rng.integers(60 + 8 * n, size=(96 + n % 2 * 37, 96 + n % 3 * 25, 3), dtype="u1")
        files.append(Path("photos", "ab"[2 * n // count], f"{n:02}.png"))
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(files[-1])
    return files


def sweep_of(entry):
    spec = {"sweep": "s", "data": [entry], "model": {"latents": 2}, "train": {"steps": 2}}
    return load_spec(spec | {"methods": {"vae": {"kl": {}}}, "metrics": "mig"})


def source_of(entry):
    (source,) = sweep_of(entry).datasets.values()
    return source


def all_rows(source):
    return source.load().observations(np.arange(source.describe().rows))


def test_a_folders_photographs_reach_the_network_at_their_full_size():
    files = photographs()
    expected = np.stack([by_hand(Image.open(file)) for file in files])
    assert all_rows(source_of({"dataset": "photos"} | OWN)) == pytest.approx(expected, abs=1e-5)
    shrunk = source_of({"dataset": "photos", "size": 64} | OWN)
    assert abs(all_rows(shrunk) - expected).max() > 0.05


@pytest.mark.parametrize("top", [255, 4095])
def test_a_subset_of_an_array_keeps_its_rows_with_their_labels(top):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(40, 100, 120), dtype="u1")
    stored = images if top == 255 else np.rint(images * (top / 255)).astype("u2")
    np.savez("own.npz", images=stored, factors=np.arange(40)[:, None])
    source = source_of({"dataset": "own.npz", "subset": 12} | OWN)
    rows = source.load().factors[:, 0]
    expected = np.stack([by_hand(Image.fromarray(images[row])) for row in rows])
    assert len({*rows}) == 12 and all_rows(source) == pytest.approx(expected, abs=1e-5)


def test_a_subset_of_a_named_dataset_takes_its_correlations():
    entry = {"dataset": "dsprites-drawn", "subset": 200, "correlation": "pair1-v2"}
    data, whole = source_of(entry).load(), DrawnDSprites().load()
    rows = np.ravel_multi_index(data.factors.T, whole.description.space.sizes)
    assert np.array_equal(data.observations(np.arange(200)), whole.observations(rows))
    assert rows.min() < 50_000 and rows.max() > 700_000
    expected = [by_hand(Image.fromarray(image[..., 0])) for image in whole.observations(rows)]
    assert all_rows(source_of(entry | OWN)) == pytest.approx(np.stack(expected), abs=1e-5)
    changes = {}, {"subset": 201}, {"subset_seed": 1}, OWN, OWN | {"subset_seed": 1}
    assert len({min(sweep_of(entry | each).recipes) for each in changes}) == len(changes)


def test_planning_computes_nothing_and_features_are_computed_once(monkeypatch):
    photographs()
    Path("s.yaml").write_text(
        "{sweep: s, data: {dataset: photos, features: 'patches:network'}, methods: {vae: {kl: {}}}}"
    )
    computed, compute = [], Features._compute
    monkeypatch.setattr(Features, "_compute", lambda *given: computed.append(compute(*given)))
    command("plan", "s.yaml")
    assert not computed
    source_of({"dataset": "photos"} | OWN).load()
    Path("photos/a").rename("photos/another-name")
    source = source_of({"dataset": "photos"} | OWN)
    again = restore(Source, source.record())
    assert np.array_equal(all_rows(source), all_rows(again)) and digest(again) == digest(source)
    assert len(computed) == 1


def test_ids_follow_the_weights_and_each_pixel():
    files, entry = photographs(), {"dataset": "photos"} | OWN
    Image.fromarray(pixels := np.full((640, 640, 3), 99, "u1")).save(files[5])
    first = source_of(entry)
    Path("photos").rename("moved")
    assert digest(source_of(entry | {"dataset": "moved"})) == digest(first)
    Path("moved").rename("photos")
    before = all_rows(first := source_of(entry))
    pixels[60, 60, 0] += 1
    Image.fromarray(pixels).save(files[5])
    touched = source_of(entry)
    assert touched.base.fingerprint == first.base.fingerprint  # it is lost at 64 pixels
    assert digest(touched) != digest(first)
    Path("gain.txt").write_text("2")
    assert digest(source_of(entry)) != digest(touched)
    assert all_rows(source_of(entry))[:5] == pytest.approx(2 * before[:5])


def test_the_best_model_takes_images_and_shows_real_ones():
    files = photographs()
    best = SweepResults(summary := summary_of(sweep_of({"dataset": "photos"} | OWN))).best()
    stored = np.load(next(Path("runs/trials", best.trial_id).glob("codes-*")))
    codes = best.encode(files)
    assert codes[stored["rows"]] == pytest.approx(stored["codes"], abs=1e-4)
    assert best.encode([Image.open(files[1])]) == pytest.approx(codes[1:2], abs=1e-4)
    alike = np.stack([np.asarray(Image.open(file)) for file in files[1::6]])
    assert best.encode(alike) == pytest.approx(codes[1::6], abs=1e-4)
    best.export("encoder.pt2")
    exported = torch.export.load("encoder.pt2").module()
    assert exported(torch.tensor(alike)).numpy() == pytest.approx(codes[1::6], abs=5e-3)
    single = torch.tensor(np.asarray(Image.open(files[2])))[None]
    assert exported(single).numpy() == pytest.approx(codes[2:3], abs=5e-3)

    features, decoded = all_rows(source_of({"dataset": "photos"} | OWN)), best.decode(5 * codes)
    nearest = (((decoded[:, None] - features) / features.std(0)) ** 2).sum(2).argmin(1)
    pictures = all_rows(source_of({"dataset": "photos"}))
    (shown,) = best_trials(summary).values()
    assert all((pictures == each).all((1, 2, 3)).any() for each in shown.traversal_pictures[0])
    assert len({*nearest}) > 1 and np.array_equal(best.nearest_images(decoded), pictures[nearest])


@pytest.mark.parametrize(
    "entry, message",
    [
        ({"dataset": "vectors.npz"} | OWN, "needs images"),
        ({"dataset": "toy-rooms", "features": "resnet18"}, "no folder resnet18"),
        ({"dataset": "toy-rooms", "features": "."}, "holds no model"),
        ({"dataset": "toy-rooms", "features": "patches:absent"}, "absent"),
        ({"dataset": "toy-rooms", "features": "a/b", "input_size": 8}, "knows its own size"),
        ({"dataset": "toy-mixture", "rows": 100, "subset": 101}, "only 100 rows"),
        ({"dataset": "toy-mixture", "subset_seed": 1}, "needs a `subset`"),
    ],
)
def test_bad_input_is_refused(entry, message):
    np.savez("vectors.npz", observations=np.eye(30))
    with pytest.raises(InputError, match=message):
        sweep_of(entry)
