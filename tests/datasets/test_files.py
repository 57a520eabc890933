import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hfsweep.datasets import InputError
from hfsweep.datasets.formats import arrays
from hfsweep.datasets.prepared.checksums import checksum
from hfsweep.datasets.sources.benchmarks import Shapes3D
from hfsweep.datasets.sources.download import OfficialFile
from hfsweep.datasets.sources.files import DataFile
from support import miniatures

LAYOUTS = [
    ("d.npz", miniatures.dsprites, "dsprites", ()),
    ("d.hdf5", miniatures.dsprites, "dsprites", ()),
    ("s.h5", miniatures.shapes3d, "shapes3d", ()),
    ("m.npz", miniatures.mpi3d, "mpi3d", miniatures.MPI3D_SIZES),
]


def pixels(dataset):
    return dataset.observations(np.arange(dataset.description.rows))


@pytest.mark.parametrize(("name", "write", "family", "sizes"), LAYOUTS)
def test_official_layouts(name, write, family, sizes, data_home, monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 50_000)  # several blocks, the last one short
    images, classes = write(Path(name))
    source = DataFile(path=name, factor_sizes=sizes)
    dataset = source.load()
    assert np.array_equal(pixels(dataset), images)
    assert np.array_equal(dataset.factors, classes)
    assert dataset.description == source.describe()
    assert dataset.description.family == family
    assert source.label() == name  # only the official file goes by the benchmark's name


def test_factor_sizes_must_fit_the_rows():
    miniatures.mpi3d(Path("m.npz"))
    with pytest.raises(InputError, match=r"128 rows, but factor_sizes .* make 1,036,800"):
        DataFile(path="m.npz", factor_sizes=[6, 6, 2, 3, 3, 40, 40]).describe()


def test_a_miniature_is_not_the_benchmark(data_home):
    miniatures.shapes3d(data_home / "3dshapes.h5")
    with pytest.raises(InputError, match=r"3dshapes.h5 has 96 rows.*480,000"):
        Shapes3D().load()


def test_the_official_file_is_the_benchmark_by_name_or_by_path(data_home, monkeypatch):
    path = data_home / "3dshapes.h5"
    images, _ = miniatures.shapes3d(path)
    monkeypatch.setattr(Shapes3D, "official", DataFile(path=path).describe())
    with pytest.raises(InputError, match="official checksum"):
        Shapes3D().load()
    monkeypatch.setattr(
        Shapes3D, "files", (OfficialFile("http://127.0.0.1/3dshapes.h5", checksum(path), 1),)
    )
    assert np.array_equal(pixels(Shapes3D().load()), images)
    assert DataFile(path=path).identity() == Shapes3D().identity()


def test_a_file_counts_by_its_content():
    np.savez("a.npz", images=np.zeros((4, 8, 8), np.uint8))
    shutil.copy("a.npz", "moved.npz")
    before = DataFile(path="a.npz").identity()
    np.savez("a.npz", images=np.ones((4, 8, 8), np.uint8))
    assert DataFile(path="moved.npz").identity() == before != DataFile(path="a.npz").identity()


def test_concurrent_first_use_prepares_once(data_home):
    script = """
import time
from hfsweep.datasets.prepared.cache import prepare_once
def write(folder):
    print("wrote")
    time.sleep(1)
    (folder / "file").write_text("whole")
print((prepare_once("key", write) / "file").read_text())
"""
    users = [
        subprocess.Popen([sys.executable, "-c", script], stdout=-1, text=True) for _ in range(3)
    ]
    assert sorted("".join(user.communicate()[0] for user in users).split()) == ["whole"] * 3 + [
        "wrote"
    ]


@pytest.mark.parametrize(("name", "write"), [layout[:2] for layout in LAYOUTS])
def test_half_a_file_is_refused(name, write, data_home):
    path = Path(name)
    write(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="not a whole"):
        DataFile(path=path).load()
