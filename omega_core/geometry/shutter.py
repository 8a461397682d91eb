"""A rolling shutter reads its lines one after another, so a moving camera sees each from another pose.

A `readout` is the seconds that it takes across the view, along x and along y: a phone held upright rolls along x.
"""

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole


def lines(camera: Pinhole, pixels: np.ndarray) -> np.ndarray:
    """(N, 2), from -0.5 to 0.5. Its product with the readout is how long after the frame's stamp a pixel was read."""
    return (pixels - camera.centre) / camera.size


def velocities(points: np.ndarray, twist: np.ndarray) -> np.ndarray:
    """Of still points (N, 3) as a camera sees them. Its twist, or one for each, is in its own axes."""
    turn = twist[..., 3:]
    return (points @ tf.skew(turn) if turn.ndim == 1 else np.cross(points, turn)) - twist[..., :3]


def rolled(
    camera: Pinhole, points: np.ndarray, pixels: np.ndarray, twist: np.ndarray, readout: np.ndarray
) -> np.ndarray:
    """Points in the camera at its stamp, as they were when those pixels were read."""
    return points + velocities(points, twist) * (lines(camera, pixels) @ readout)[:, None]
