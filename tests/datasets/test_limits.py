"""Files whose headers declare more than any machine holds. None of them has the data."""

import zipfile

import h5py
import numpy as np
import pytest

from hfsweep.core.errors import InputError
from hfsweep.datasets.sources.files import DataFile
from hfsweep.metrics import read_codes


def declared(file, name, shape):
    if file.suffix == ".h5":
        with h5py.File(file, "w") as arrays:
            arrays.create_dataset(name, shape, "u1", chunks=True)
    else:
        with zipfile.ZipFile(file, "w") as archive, archive.open(f"{name}.npy", "w") as member:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(member, header)
    return file


@pytest.mark.parametrize("name", ["big.npz", "big.h5"])
@pytest.mark.parametrize("shape", [(20_000, 20_000), (10**10, 10)])
def test_codes(tmp_path, name, shape):
    with pytest.raises(InputError, match=f"'codes' is {shape[0]:,} x {shape[1]:,}, over the limit"):
        read_codes(declared(tmp_path / name, "codes", shape))


@pytest.mark.parametrize("name", ["big.npz", "big.h5"])
def test_images(tmp_path, name):
    with pytest.raises(InputError, match="60,000 x 60,000 x 1 is over the limit"):
        DataFile(path=declared(tmp_path / name, "images", (2, 60_000, 60_000))).describe()
