"""A five-second rendered clip, made by `training.rendering.demo_clip`."""

from pathlib import Path

from omega_core.frame import Frame
from omega_core.geometry.camera import Calibration, Pinhole
from omega_core.io.sources import open_footage

CLIP = Path(__file__).with_name("clip.mp4")
CAMERA = Pinhole(640, 480, 520.0, 520.0)
RATE = 30


def read_clip() -> list[Frame]:
    return list(open_footage(CLIP, Calibration.of(CAMERA)).frames)
