"""Downloads from a server on loopback, of miniatures that stand in for the official files."""

# ruff: noqa: F811
import gzip
import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from hfsweep.datasets import InputError
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.prepared.checksums import checksum
from hfsweep.datasets.prepared.conversion import described, shape_of
from hfsweep.datasets.sources.benchmarks import MPI3D, Cars3D, Shapes3D, SmallNORB
from hfsweep.datasets.sources.files import DataFile
from support import miniatures
from support.downloads import server  # noqa: F401
from support.sweeps import hfsweep, wait_for


def pose_as(benchmark, monkeypatch):
    """Make the miniatures in the working folder this benchmark's official files."""
    files = tuple(
        file._replace(checksum=checksum(Path(file.name)), megabytes=1) for file in benchmark.files
    )
    monkeypatch.setattr(benchmark, "files", files)
    with benchmark().read([Path(f.name) for f in files]) as meaning:
        about = described(meaning.labels(None), shape_of(meaning, Reading()))
    monkeypatch.setattr(benchmark, "official", about)
    return benchmark()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (403, "answered 403"),
        ("page", "wrong checksum"),
        ("half", "broke off"),
        ("altered", "wrong checksum"),
    ],
)
def test_a_bad_download_is_never_kept(fault, cause, server, monkeypatch, data_home):
    images, _ = miniatures.shapes3d(Path("3dshapes.h5"))
    benchmark, server.faults[:] = pose_as(Shapes3D, monkeypatch), [fault] * 3
    with pytest.raises(
        InputError, match=f"{cause}.*By hand: get https://.*hfsweep data import shapes3d"
    ):
        benchmark.load()
    assert [path.suffix for path in data_home.rglob("*") if path.is_file()] in ([], [".lock"])
    server.faults[:] = [503, "half"]
    assert np.array_equal(benchmark.load().observations(slice(None)), images)


def test_without_a_certain_checksum_an_error_page_is_still_refused(
    server, monkeypatch, data_home, caplog
):
    miniatures.mpi3d(Path("mpi3d_toy.npz"))
    benchmark, server.faults[:] = pose_as(MPI3D, monkeypatch), ["page"]
    with pytest.raises(InputError, match="not a whole"):
        benchmark.load()
    assert not benchmark.is_ready()
    np.savez("mpi3d_toy.npz", images=np.ones((128, 64, 64, 3), np.uint8))
    assert benchmark.load().description.rows == 128
    assert "official checksum" in caplog.text


def test_a_kill_during_the_download_leaves_nothing_to_trust(server, monkeypatch):
    images, _ = miniatures.shapes3d(Path("3dshapes.h5"))
    server.faults.append("stall")
    script = "from hfsweep.datasets.sources import benchmarks as b; b.require_space = print; b.Shapes3D().load()"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        assert server.stalled.wait(120)
        process.kill()
    assert not Shapes3D().is_ready()
    assert np.array_equal(pose_as(Shapes3D, monkeypatch).load().observations(slice(None)), images)


def test_a_kill_during_the_conversion_leaves_nothing_to_trust(data_home):
    images, _ = miniatures.shapes3d(Path("rooms.h5"))
    script = "import numpy, time; numpy.save = lambda *a: time.sleep(99); from hfsweep.datasets.sources.files import *"
    with subprocess.Popen(
        [sys.executable, "-c", script + "; DataFile(path='rooms.h5').load()"]
    ) as process:
        os.truncate(wait_for(lambda: list(data_home.rglob("images.u8")))[0], 10)
        process.kill()
    assert np.array_equal(DataFile(path="rooms.h5").load().observations(slice(None)), images)


def test_offline_gives_the_manual_route(data_home):
    assert (
        "hfsweep data import mpi3d-real" in hfsweep("data", "fetch", "mpi3d-real", status=2).stderr
    )
    np.savez("old.npz", images=np.zeros((3, 64, 64, 3), np.uint8))
    assert "old.npz has 3 rows" in hfsweep("data", "import", "mpi3d", "old.npz", status=2).stderr
    assert "CC BY 4.0" in hfsweep("data", "list").stdout


def test_cars3d(server, monkeypatch):
    def car(colour):
        views, content = np.zeros((128, 128, 3, 24, 4), np.uint8), io.BytesIO()
        views[:, :, 0] = colour
        views[:, :, 1] = np.arange(4)
        views[:, :, 2] = np.arange(24)[:, None]
        savemat(content, {"im": views}, do_compression=True)
        return content.getvalue()

    members = {
        "data/cars/a.mat": car(1),
        "data/cars/b.mat": car(0),
        "data/cars/list.txt": b"b\na\n",
        "../escape": b"x",
    }
    with tarfile.open(Cars3D.files[0].name, "w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    dataset = pose_as(Cars3D, monkeypatch).load()
    assert np.array_equal(dataset.observations(slice(None))[:, 30, 30], dataset.factors)
    assert dataset.description.space.sizes == (2, 4, 24)
    assert not list(Path("..").rglob("escape"))


def test_smallnorb(monkeypatch, data_home):
    classes = miniatures.grid(2, 2, 2, 3, 2)
    for split, rows in enumerate(np.split(np.arange(48), 2)):
        cameras = (
            np.stack([rows, rows * 0 + 255], 1)
            .astype(np.uint8)[:, :, None, None]
            .repeat(96, 2)
            .repeat(96, 3)
        )
        parts = (
            cameras,
            classes[rows, 0].astype("<i4"),
            (classes[rows, 1:] * [1, 1, 2, 1]).astype("<i4"),
        )
        for file, array in zip(SmallNORB.files[3 * split :], parts, strict=False):
            header = [
                0x1E3D4C55 - (array.itemsize > 1),
                array.ndim,
                *array.shape,
                *[1] * (3 - array.ndim),
            ]
            Path(file.name).write_bytes(
                gzip.compress(np.array(header, "<i4").tobytes() + array.tobytes())
            )
    dataset = pose_as(SmallNORB, monkeypatch).load_from(Path())
    assert np.array_equal(dataset.factors, classes)
    assert dataset.observations(slice(None))[:, 5, 5, 0].tolist() == list(range(48))
