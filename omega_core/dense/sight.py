"""What a view sees through."""

import cv2
import numpy as np

from omega_core.dense.config import DENSE
from omega_core.dense.views import DepthView
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.compiled import compiled


def surely_clear(view: DepthView) -> np.ndarray:
    """The depth up to which nothing is in the way, in the view's unit. Zero where that is unknown."""
    depth, noise = (image.astype(np.float32) for image in (view.dense.depth, view.dense.noise))
    clear = np.nan_to_num(depth * np.exp(-DENSE.clear_sigmas * noise - DENSE.clear_margin))
    return cv2.erode(np.minimum(clear, DENSE.farthest), np.ones((3, 3), np.uint8))


def in_front(camera: Pinhole, view: DepthView, depth: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which map points, in the first three columns, are nearer than this depth image of the view; and their pixels.

    Those are flat indices into the image with any distortion taken out.
    """
    projection = camera.resized(*depth.shape[::-1]).matrix @ tf.invert(view.similarity)[:3]
    return _in_front(points, projection, camera.undistort(depth))


@compiled
def _in_front(points: np.ndarray, projection: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, pixels, count, p = np.empty(len(points), np.int64), np.empty(len(points), np.int64), 0, projection
    for row in range(len(points)):
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        w = p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3]
        u = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]) / w + 0.5
        v = (p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]) / w + 0.5
        if w > 0 and 0 <= u < depth.shape[1] and 0 <= v < depth.shape[0] and w < depth[int(v), int(u)]:
            rows[count], pixels[count], count = row, int(v) * depth.shape[1] + int(u), count + 1
    return rows[:count], pixels[:count]
