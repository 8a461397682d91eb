"""Calibrations from files and from the command line. A field that looks like part of a lens is used, or refused."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from omega_core.errors import OmegaError
from omega_core.geometry.camera import SYNONYMS, Calibration, from_camera_info, plain
from omega_core.io.calibration_files import Fields, read_cameras
from omega_core.io.imu import as_mount
from omega_core.io.messages import is_rectified
from omega_core.io.tables import numbers

log = logging.getLogger("omega")

NAMES = {
    "matrix": "k|mtx|cameramatrix|intrinsics?(matrix)?",
    "projection": "p|projection(matrix)?",
    "rectification": "r|rectification(matrix)?",
    "distortion": "d|kc|dist(ortion)?(coef+s?|coefficients|params|parameters)?",
    "size": "size|imagesize|resolution|dim",
    "width": "(image)?width",
    "height": "(image)?height",
    "model": "(distortion|camera|lens)?(model|type)(type)?",
    "fisheye": "(is|use)?fisheye(model)?",
}
"""What tools call each field, in `plain` spelling."""
LIKE_A_LENS = r"dist(?!ance)|coef|radial|tangen|skew|fisheye|omni|poly|^(xi|kappa|alphac|[kpsd]\d|tau[xy])$"
NO_MODEL = ("", "pinhole", "rectified", "none", "perspective")
PINHOLE = ("fx", "fy", "cx", "cy")
SCALARS = {"plumb_bob": ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"), "equidistant": ("k1", "k2", "k3", "k4")}
MOST_SKEW = 1e-3
"""Of the focal length: it moves no pixel by much more than half."""


def parse_intrinsics(text: str) -> Calibration:
    """`FX,FY,CX,CY`, then any distortion coefficients in OpenCV's order."""
    values = numbers("--intrinsics", text.replace(",", " ").split())
    if len(values) < 4:
        raise OmegaError(f"--intrinsics needs FX,FY,CX,CY, not '{text}'")
    return Calibration(values[0], values[1], values[2], values[3], tuple(values[4:]))


def read_calibration(path: str | PathLike[str], source: str = "") -> Calibration:
    """Of a file with several cameras: the one named as `FILE:NAME`, or by `source`, a topic or folder; or the first."""
    with _camera(Path(path), source, logging.INFO) as fields:
        return _lens(_flat(fields), is_rectified(source))


def read_imu_from_camera(path: str | PathLike[str], source: str = "") -> np.ndarray | None:
    """The (4, 4) mount that Kalibr, EuRoC or ORB-SLAM give with the same camera, or None if the file has none."""
    with _camera(Path(path), source, logging.DEBUG) as fields:
        for name in ("T_cam_imu", "T_imu_cam", "T_BS"):
            if fields.get(name) is not None:
                matrix = as_mount(_numbers(fields[name]), name)
                return np.linalg.inv(matrix) if name == "T_cam_imu" else matrix
    return None


@contextmanager
def _camera(path: Path, source: str, level: int) -> Iterator[Fields]:
    file, _, name = path.name.rpartition(":")
    path, name = (path.with_name(file), name) if file and not path.exists() else (path, "")
    try:
        cameras = read_cameras(path)
        if name and name not in cameras:
            raise OmegaError(f"{path} has no camera {name}; it has {', '.join(cameras) or 'one, with no name'}")
        by_topic = [each for each, fields in cameras.items() if f"{source}/".startswith(f"{fields.get('rostopic')}/")]
        by_folder = [each for each in cameras if each in source.split("/")]
        chosen = name or [*by_topic, *by_folder, *cameras][0]
        if len(cameras) > 1 and not name:
            log.log(level, "using %s of %s; for another, add :NAME (%s)", chosen, path, ", ".join(cameras))
        try:
            yield cameras[chosen]
        except OmegaError as error:
            raise OmegaError(f"{path}: {error}") from error
    except (
        yaml.YAMLError,
        SyntaxError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise OmegaError(f"{path} is not a camera calibration: {' '.join(str(error).split())}") from error


def _flat(fields: Fields) -> Fields:
    """By our names, with the fields of groups brought up beside the others. `model` is a list of all that name one."""
    flat: Fields = {"model": []}
    pending = list(fields.items())
    for index, (key, value) in enumerate(pending):
        if index > 10_000:
            raise ValueError("it has too many fields")
        name = next(
            (name for name, pattern in NAMES.items() if re.fullmatch(pattern, plain(str(key)))), plain(str(key))
        )
        if isinstance(value, dict) and "data" not in value and name != "roi":
            pending += value.items()
        elif name == "model":
            flat[name].append(str(value or ""))
        elif name in flat and (name in NAMES or name == "fx") and _numbers(flat[name]) != _numbers(value):
            raise ValueError(f"{key} gives a second {name}: keep one camera in the file")
        elif value is not None:
            flat[name] = value
    return flat


def _numbers(value: Any) -> list[float]:
    """From a number, a string of them, a list, a list of rows, or a matrix with its `data`."""
    value = value["data"] if isinstance(value, dict) else value
    if isinstance(value, str):
        return [float(word) for word in re.split(r"[][,;\s]+", value) if word]
    rows = value if isinstance(value, list) else [value]
    return [float(number) for row in rows for number in (row if isinstance(row, list) else [row])]


def _lens(fields: Fields, rectified: bool) -> Calibration:
    """For images that are `rectified`, a file with a projection matrix is taken as a CameraInfo would be."""

    def take(name: str, *default: float) -> list[float]:
        return _numbers(fields.pop(name)) if name in fields else list(default)

    model = _model([*fields.pop("model"), *["fisheye"] * (str(fields.pop("fisheye", 0)).lower() in ("1", "true"))])
    if "matrix" not in fields and 0 < len(missing := [name for name in PINHOLE if name not in fields]) < len(PINHOLE):
        raise ValueError(f"it has no {', '.join(missing)}")
    k = take("matrix") or [value for name in PINHOLE for value in take(name)] or [0] * 9
    p = take("projection", *[0] * 12)
    k = [k[0], 0, k[2], 0, k[1], k[3], 0, 0, 1] if len(k) == 4 else k
    if len(k) != 9 or len(p) != 12:
        raise ValueError(f"a camera matrix has 9 numbers and a projection matrix 12, not {len(k)} and {len(p)}")
    if k[6] or k[7] or k[3] or k[8] not in (0, 1):
        raise ValueError("its camera matrix must be fx 0 cx, 0 fy cy, 0 0 1, row by row")
    if abs(k[1]) > MOST_SKEW * abs(k[0]):
        raise OmegaError(f"a skew of {k[1]:g} is not supported: calibrate with it fixed at zero")
    d = take("distortion")
    if len(d) == 4 and any(d) and not model:
        raise OmegaError("four coefficients may be either model: add `distortion_model: plumb_bob` or `equidistant`")
    if not d:
        d = [take(name, 0)[0] for name in SCALARS["equidistant" if model == "equidistant" else "plumb_bob"]]
        d = d if any(d[5:]) else d[:5]
    width, height = map(round, take("size") or [*take("width", 0), *take("height", 0)])
    region, binning = fields.get("roi") or {}, (int(take("binningx", 0)[0]), int(take("binningy", 0)[0]))
    for name, value in fields.items():
        if (
            re.search(LIKE_A_LENS, name)
            and not re.search("err|std|flag|^fix|^zero", name)
            and re.search("[1-9]|True", str(value))
        ):
            raise OmegaError(f"'{name}' looks like part of the lens, and is not a field that can be used")
    roi = tuple(region.get(name, 0) for name in ("x_offset", "y_offset", "width", "height"))
    ideal = (True, take("rectification")) if rectified and any(p) else (False, [])
    if (lens := from_camera_info((width, height), k, p, d, model, binning, roi, *ideal)) is None:
        raise OmegaError("it has no valid camera matrix or projection matrix")
    return lens


def _model(names: list[str]) -> str:
    """Empty if the file names none."""
    named = [name for name in names if plain(name) not in NO_MODEL]
    if unknown := [name for name in named if plain(name) not in SYNONYMS]:
        raise OmegaError(f"the model '{unknown[0]}' is not supported: calibrate as a pinhole or an equidistant fisheye")
    models = {SYNONYMS[plain(name)] for name in named}
    if len(models) > 1:
        raise OmegaError(f"it names two lens models, {' and '.join(named)}")
    return next(iter(models), "")
