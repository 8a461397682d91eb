"""One view split at the floor, for a costmap."""

from dataclasses import dataclass

import cv2
import numpy as np

from omega_core.dense.config import GROUND
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.cloud import Cloud
from omega_core.geometry.floor import Floor


def lowest_obstacle(camera_height: float) -> float:
    return max(GROUND.lowest[0], GROUND.lowest[1] * camera_height)


@dataclass(frozen=True, eq=False)
class Scan:
    camera_from_scan: np.ndarray
    """At the camera, level, with x the way that it looks."""
    first: float
    """The bearing of the first range. They are `GROUND.scan_step` apart."""
    ranges: np.ndarray
    """Infinite where the way was seen to be clear up to `GROUND.scan_range`, and NaN where it is unknown."""


@dataclass(frozen=True, eq=False)
class Split:
    """A point that might be either is neither."""

    floor: Floor
    points: np.ndarray
    """(H, W, 3), in the camera."""
    heights: np.ndarray
    obstacles: np.ndarray
    ground: np.ndarray

    @classmethod
    def of(cls, camera: Pinhole, depth: np.ndarray, noise: np.ndarray, floor: Floor) -> "Split":
        """`depth` is in metres, and `noise` is its expected relative error."""
        points, lowest = camera.unproject(depth), lowest_obstacle(floor.height)
        heights = floor.heights(points)
        margin = GROUND.sigmas * np.minimum(noise, 1) * np.abs(floor.height - heights)
        standing = (heights > np.maximum(lowest, margin)) & (noise * depth < GROUND.vaguest)
        _, labels, parts, _ = cv2.connectedComponentsWithStats(standing.view(np.uint8))
        large = parts[:, cv2.CC_STAT_AREA] >= GROUND.smallest * depth.size
        return cls(floor, points, heights, standing & large[labels], np.abs(heights) < lowest)

    def cloud(self, which: np.ndarray, image: np.ndarray) -> Cloud:
        """Thinned, since a costmap traces a ray to each point."""
        thin = np.s_[:: (step := max(1, round(max(which.shape) / GROUND.rays))), ::step]
        return Cloud(self.points[thin][which[thin]], image[thin][which[thin]])

    def scan(self, camera: Pinhole, highest: float) -> Scan:
        """The nearest obstacle at each bearing that the view takes in."""
        up = self.floor.up
        ahead = np.array([0, 0, 1.0]) if abs(up[2]) < 0.99 else np.array([0, -1.0, 0])
        left = np.cross(up, ahead) / np.linalg.norm(np.cross(up, ahead))
        axes = np.column_stack([np.cross(left, up), left, up])
        corners = camera.rays(np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]]) * camera.size) @ axes
        count = int(np.ceil(np.abs(np.arctan2(corners[:, 1], corners[:, 0])).max() / GROUND.scan_step))

        def polar(which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            x, y = (self.points[which] @ axes[:, :2]).T
            return (np.rint(np.arctan2(y, x) / GROUND.scan_step).astype(int) + count).clip(0, 2 * count), np.hypot(x, y)

        nearest, farthest = np.full(2 * count + 1, np.inf), np.zeros(2 * count + 1)
        blocking = self.obstacles & (self.heights < highest)
        np.minimum.at(nearest, *polar(blocking))
        np.maximum.at(farthest, *polar(self.ground | blocking))
        beyond = np.where(farthest >= GROUND.scan_range, np.inf, np.nan)
        ranges = np.where(nearest < GROUND.scan_range, nearest, beyond).astype(np.float32)
        return Scan(tf.compose(axes, np.zeros(3)), -count * GROUND.scan_step, ranges)
