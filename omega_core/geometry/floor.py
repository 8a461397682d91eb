"""The floor as a camera sees it, and finding it in a depth image."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from omega_core.geometry.camera import Pinhole


@dataclass(frozen=True)
class FloorConfig:
    trials: int = 200
    """Planes tried, each through three points of the lower half of the view."""
    steepest: float = math.radians(50)
    """From the camera's own up. Anything steeper is a wall."""
    thickness: float = 0.04
    """Share of the camera's height within which a point is on the plane: about the error of depth."""
    beneath: float = 0.2
    """Share of that height by which a point is clearly under the plane."""
    most_beneath: float = 0.02
    """Share of the points. With more under it, the plane is a table."""
    least_share: float = 0.1
    """Of the view."""
    bent: float = math.radians(20)
    """From a known up. The network's floor leans by up to this."""


FLOOR = FloorConfig()


class Floor(NamedTuple):
    up: np.ndarray
    """In the camera's axes."""
    height: float
    """Of the camera."""

    def heights(self, points: np.ndarray) -> np.ndarray:
        """Of points (..., 3) in the camera."""
        return points @ self.up.astype(points.dtype) + float(self.height)

    def depth(self, camera: Pinhole, shape: tuple[int, ...]) -> np.ndarray:
        """What an image of this shape would show of the floor alone: NaN from the horizon up."""
        fall = camera.unproject(np.ones(shape, np.float32)) @ -self.up.astype(np.float32)
        return np.float32(self.height) / np.where(fall > 1e-3, fall, np.float32(np.nan))

    def seen_from(self, other_from_own: np.ndarray) -> "Floor":
        """The same plane for another camera. The transform is rigid."""
        up = other_from_own[:3, :3] @ self.up
        return Floor(up, float(self.height - up @ other_from_own[:3, 3]))


def find_floor(camera: Pinhole, depth: np.ndarray, up: np.ndarray | None = None) -> Floor | None:
    """The largest upward plane with nothing beneath it. Without `up`, the camera is taken to be roughly upright."""
    upward, steepest = (np.array([0.0, -1, 0]), FLOOR.steepest) if up is None else (up, FLOOR.bent)
    points = camera.unproject(depth)[2::4, 2::4].reshape(-1, 3).astype(np.float64)
    least, points = FLOOR.least_share * len(points), points[np.isfinite(points[:, 2])]
    lower = points[points @ upward < 0]
    if len(lower) < least / 3:
        return None
    a, b, c = np.random.default_rng(0).choice(lower, (3, FLOOR.trials))
    ups = np.cross(b - a, c - a)
    ups *= np.sign(ups @ upward)[:, None] / (np.linalg.norm(ups, axis=1, keepdims=True) + 1e-12)
    heights = -(ups * a).sum(1)
    above = (ups @ points.T + heights[:, None]) / np.maximum(heights[:, None], 1e-9)
    lowest = (above < -FLOOR.beneath).mean(1) < FLOOR.most_beneath
    level = (ups @ upward > np.cos(steepest)) & (heights > 0) & lowest
    on = (np.abs(above) < FLOOR.thickness) & level[:, None]
    floor = points[on[on.sum(1).argmax()]]
    if len(floor) < least:
        return None
    centre = floor.mean(0)
    normal = np.linalg.svd(floor - centre, full_matrices=False)[2][2]
    normal *= np.sign(normal @ upward)
    return Floor(normal, float(-normal @ centre))
