"""The network has seen only upright pictures, so those of a camera on its side or head are turned for it."""

import math
from dataclasses import replace

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.network.prediction import Prediction

STEEP = 0.4
"""Sine of the angle to the vertical within which a camera looks straight up or down, and no way is upright."""
ASKEW = math.radians(60)
"""By which a picture must lean before it is turned: over 45 degrees, so that it does not flip to and fro."""


def quarter_turns(up: np.ndarray | None, present: int) -> int:
    """Anticlockwise, for a camera in whose axes `up` is."""
    if up is None or math.hypot(up[0], up[1]) < STEEP:
        return present
    lean = math.atan2(up[0], -up[1])
    return present if math.cos(lean - present * math.pi / 2) > math.cos(ASKEW) else round(2 * lean / math.pi) % 4


def turned(image: np.ndarray, turns: int) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(image, turns))


def turned_back(prediction: Prediction) -> Prediction:
    """With its images and cameras as the real camera has them."""
    if not (turns := prediction.window.newest.turns):
        return prediction
    camera_from_view = tf.from_step(np.array([0, 0, 0, 0, 0, turns * math.pi / 2]))[:3, :3]
    cameras = prediction.cameras.copy()
    cameras[:, :6] = (cameras[:, :6].reshape(-1, 2, 3) @ camera_from_view.T).reshape(-1, 6)
    cameras[:, 7:] = np.roll(cameras[:, 7:], turns, axis=1)
    images = {name: getattr(prediction, name) for name in ("appearance", "depth", "confidence", "early", "sky")}
    back = {name: turned(image, -turns) for name, image in images.items() if image is not None}
    return replace(prediction, cameras=cameras, **back)  # type: ignore[arg-type]
