"""A five-second rendered clip, made by `training.rendering.demo_clip`."""

from pathlib import Path

from omega_core.geometry.camera import Pinhole

CLIP = Path(__file__).with_name("clip.mp4")
CAMERA = Pinhole(640, 480, 520.0, 520.0)
RATE = 30
