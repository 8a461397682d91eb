"""The folder layouts of EuRoC (and TUM-VI) and of KITTI, from their root or from any folder down to the images."""

import re
from pathlib import Path

import numpy as np

from omega_core.errors import OmegaError
from omega_core.io import tables
from omega_core.io.folders import image_files

CAMERA = r"cam\d+|image_\d+"
PREFERRED = ("image_02", "image_2")
"""KITTI's left colour camera."""


def camera_folder(path: Path, name: str | None) -> Path | None:
    """None if `path` is of neither layout. `name` chooses among the cameras."""
    path = path.resolve() if path.name in ("", "..") else path.absolute()
    for folder in (path, *[path.parent] * (path.name == "data")):
        if _stamps_file(folder):
            return folder
    inside = sorted([*path.glob("*"), *path.glob("mav0/*")])
    cameras = {each.name: each for each in inside if re.fullmatch(CAMERA, each.name) and _stamps_file(each)}
    if cameras and name is not None and name not in cameras:
        raise OmegaError(f"choose a camera of {path} with --topic: {', '.join(cameras)}")
    return cameras.get(name or next((each for each in (*PREFERRED, *cameras) if each in cameras), ""))


def listing(camera: Path) -> list[tuple[int, Path]]:
    """Each image's stamp and file."""
    table = _stamps_file(camera)
    assert table is not None
    if table.name == "data.csv":
        return tables.read_listing(table, camera / "data", unit=1)
    files = image_files(camera / "data" if table.name == "timestamps.txt" else camera)
    stamps = [_kitti_stamp(*row) for row in tables.rows(table)]
    if all(file.stem.isdecimal() and int(file.stem) < len(stamps) for file in files):  # an excerpt keeps its numbers
        return [(stamps[int(file.stem)], file) for file in files]
    if len(stamps) != len(files):
        raise OmegaError(f"{table} has {len(stamps)} stamps for {len(files)} images")
    return list(zip(stamps, files, strict=True))


def _stamps_file(folder: Path) -> Path | None:
    beside = [folder / "data.csv", folder / "timestamps.txt"] * (folder / "data").is_dir()
    above = [folder.parent / "times.txt"] * bool(re.fullmatch(r"image_\d", folder.name))
    return next((path for path in beside + above if path.is_file()), None)


def _kitti_stamp(where: str, fields: list[str]) -> int:
    """Seconds, or a date and a time of day, which name no zone and are taken as UTC."""
    if len(fields) == 1:
        return tables.parse_stamp(where, fields[0])
    try:
        return int(np.datetime64("T".join(fields), "ns").astype(np.int64))
    except ValueError as error:
        raise OmegaError(f"{where}: '{' '.join(fields)}' is not a date and a time") from error
