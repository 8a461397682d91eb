"""Telling what kind of input a path is."""

import logging
import re
from dataclasses import replace
from os import PathLike
from pathlib import Path

from omega_core.errors import OmegaError
from omega_core.geometry.camera import Calibration
from omega_core.io import datasets, folders
from omega_core.io.footage import Footage
from omega_core.io.images import SUFFIXES

log = logging.getLogger("omega")

ROS2_FILE = r"[^.].*\.(mcap|db3)(\.zstd)?"


def open_footage(
    path: str | PathLike[str], calibration: Calibration | None = None, topic: str | None = None
) -> Footage:
    """A video, an image, a bag, or a folder: of images, or laid out as TUM, EuRoC or KITTI do.

    `calibration` takes the place of a bag's own. `topic` chooses among cameras.
    """
    footage = _open(Path(path), calibration, topic)
    if calibration is None:
        return footage
    return replace(footage, frames=(replace(frame, calibration=calibration) for frame in footage.frames))


def camera_name(path: Path, topic: str | None) -> str:
    """The topic or the folder of the camera that `open_footage` would read, where the input has several."""
    if is_bag(path):
        from omega_core.io.bags import Bag

        return Bag(path).image_topic(topic)
    return camera.name if (camera := datasets.camera_folder(path, topic)) else ""


def is_bag(path: Path) -> bool:
    if path.is_dir():
        names = (file.name for file in path.iterdir())
        return not (path / "rgb.txt").exists() and any(re.fullmatch(ROS2_FILE, name) for name in names)
    return path.exists() and bool(re.fullmatch(rf"{ROS2_FILE}|[^.].*\.bag(\.active)?", path.name, re.IGNORECASE))


def _open(path: Path, calibration: Calibration | None, topic: str | None) -> Footage:
    if not path.exists():
        raise OmegaError(f"{path} does not exist")
    if is_bag(path):
        from omega_core.io.bags import Bag

        return Bag(path).footage(topic, calibrated=calibration is None)
    if topic is not None and topic != camera_name(path, topic):
        raise OmegaError(f"{path} holds one camera, so --topic cannot choose {topic}")
    if (path / "rgb.txt").exists():
        return folders.read_tum(path)
    if path.is_dir():
        if camera := datasets.camera_folder(path, topic):
            if calibration is None:
                log.info("reading %s; its calibration is used only if you name the file with --camera", camera)
            return folders.read_listed(datasets.listing(camera), camera)
        if files := folders.image_files(path):
            return folders.read_images(files)
        raise OmegaError(
            f"{path} holds no images ({', '.join(sorted(SUFFIXES))}), rgb.txt, EuRoC or KITTI camera, or ROS 2 bag: "
            "for a video or a ROS 1 bag, name the file"
        )
    if path.suffix.lower() in SUFFIXES:
        return folders.read_images([path])
    from omega_core.io.video import read_video

    return read_video(path, calibration)
