"""Options that several commands share."""

import argparse
from collections.abc import Generator
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.geometry.camera import Calibration
from omega_core.io.calibration import parse_intrinsics, read_calibration, read_imu_from_camera
from omega_core.io.footage import Footage
from omega_core.io.sources import camera_name, is_bag
from omega_core.settings import CHOICES, Settings

if TYPE_CHECKING:
    from omega_core.io.bags import Bag

NETWORK = {
    "model": "a name, a file or a Hugging Face repository",
    "backend": "what runs the network",
    "device": "where it runs",
    "precision": "auto allows bfloat16 and int8",
    "threads": "CPU threads for the network; 0 for every core",
    "window": "frames that the network sees together",
}
PIPELINE = {
    "window_rule": "how the window's frames are chosen; policies need stamps",
    "window_period": "seconds between them under the stamps rule",
    "mask": "an image that is black over what to ignore",
    "camera_height": "metres over the floor, to take scale from",
    "robot_height": "metres, over which nothing is an obstacle in the grid",
    "loop_closure": "recognise places and close loops",
    "max_keyframes": "beyond this many, the oldest are dropped",
    "max_voxels": "beyond this many, the cloud gets coarser",
}


def add_settings(parser: argparse.ArgumentParser, described: dict[str, str]) -> None:
    for name, about in described.items():
        flag, default = "--" + name.replace("_", "-"), getattr(Settings, name)
        if isinstance(default, bool):
            parser.add_argument(flag, action=argparse.BooleanOptionalAction, default=default, help=about)
        else:
            about += f" (default: {default})" if default else ""
            parser.add_argument(flag, type=type(default), default=default, choices=CHOICES.get(name), help=about)


def settings(args: argparse.Namespace) -> Settings:
    return Settings(**{field.name: getattr(args, field.name) for field in fields(Settings) if field.name in args})


def add_camera(parser: argparse.ArgumentParser) -> None:
    camera = parser.add_mutually_exclusive_group()
    camera.add_argument("--intrinsics", metavar="FX,FY,CX,CY[,DISTORTION...]", help="in pixels of the input")
    camera.add_argument(
        "--camera",
        type=Path,
        metavar="FILE[:NAME]",
        help="from ROS, OpenCV, Kalibr, EuRoC, KITTI or ORB-SLAM, or a 3x3 matrix",
    )


def calibration(args: argparse.Namespace) -> Calibration | None:
    if args.intrinsics is not None:
        return parse_intrinsics(args.intrinsics)
    return read_calibration(args.camera, _camera_name(args)) if args.camera else None


def imu_from_camera(args: argparse.Namespace) -> np.ndarray | None:
    """The mount that comes with that calibration, if any does."""
    return read_imu_from_camera(args.camera, _camera_name(args)) if args.camera else None


def _camera_name(args: argparse.Namespace) -> str:
    return camera_name(args.input, getattr(args, "topic", None)) if "input" in args else ""


def add_input(parser: argparse.ArgumentParser, more: str = "") -> None:
    parser.add_argument(
        "input", type=Path, help=f"a video, a bag, a folder of images, a TUM, EuRoC or KITTI folder{more}"
    )
    parser.add_argument("--topic", help="which camera, if there are several: a bag's image topic, or a folder's name")


def progress(footage: Footage, label: str = "") -> Generator[Frame, None, None]:
    """The bar appears once the first frame is through, so that whatever loading the model has to say comes first."""
    yield from islice(footage.frames, 1)
    with tqdm(footage.frames, label, footage.tally.total, unit="frame", mininterval=0.5, initial=1) as bar:
        yield from bar


def bag(path: Path, option: str) -> "Bag":
    from omega_core.io.bags import Bag

    if not is_bag(path):
        raise OmegaError(f"{option} needs a bag, which {path} is not")
    return Bag(path)
