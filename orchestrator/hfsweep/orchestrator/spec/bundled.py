"""The specs that come with hfsweep."""

from pathlib import Path

from hfsweep.core.errors import InputError, choose

_PACKAGE = Path(__file__).parents[2]
# A wheel carries them inside the package; a checkout has them at its top.
FOLDER = _PACKAGE / "sweeps" if (_PACKAGE / "sweeps").is_dir() else _PACKAGE.parents[1] / "sweeps"


def locate(spec: str | Path) -> Path:
    path = Path(spec)
    if path.is_file():
        return path
    if path.suffix or path.is_absolute():
        raise InputError(f"{path}: no such file")
    names = [file.relative_to(FOLDER).with_suffix("").as_posix() for file in FOLDER.rglob("*.yaml")]
    return FOLDER / f"{choose('spec', path.as_posix(), names)}.yaml"
