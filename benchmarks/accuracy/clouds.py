"""Scoring a fused cloud against a depth sensor's."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Calibration
from omega_core.io.images import read_depth
from omega_core.offline import metrics
from omega_core.offline.evaluation import Truth

CELL, VOXEL, LEAST_VOXELS, OBSTACLE_HEIGHTS, ON_THE_FLOOR = 0.1, 0.04, 6, (0.15, 1.5), 0.06
"""Metres, but for the count of voxels that makes a cell an obstacle."""
NEAR = np.ones((5, 5), bool)
"""Within two cells."""
LEAST_FREE = 500
"""Cells of free floor that the sensor must have seen for a floor plan to be scored."""


def thinned(points: np.ndarray, size: float) -> np.ndarray:
    """One point of each voxel."""
    cells = np.floor(points / size).astype(np.int64) % (1 << 21)
    return points[np.unique(cells @ (1 << 21 * np.arange(3)), return_index=True)[1]]


def sensor_cloud(truth: Truth, lens: Calibration) -> np.ndarray:
    """In the truth's frame; empty for a sequence with no depth."""
    parts, rays = [np.empty((0, 3))], None
    for stamp, path in truth.depths.items():
        if (pose := truth.at(stamp)) is not None:
            depth = read_depth(path)
            if rays is None:
                pixels = np.mgrid[: depth.shape[0] : 2, : depth.shape[1] : 2][::-1].reshape(2, -1).T
                rays = lens.fitted(*depth.shape[::-1]).rays(pixels)
            points = rays * depth[::2, ::2].reshape(-1, 1)
            parts.append(thinned(tf.apply(pose, points[points[:, 2] > 0]), 0.015))
    return thinned(np.concatenate(parts), 0.015)


def level_from_truth(truth: Truth, sensed: np.ndarray) -> np.ndarray:
    """Turns the truth's axis that is nearest the cameras' up into z, and puts the lowest large layer at zero."""
    up = -truth.path[:, :3, 1].mean(0)
    level = tf.levelling(np.sign(up) * (np.abs(up) == np.abs(up).max()))
    if len(sensed):
        heights = tf.apply(level, sensed)[:, 2]
        counts, edges = np.histogram(heights, np.arange(heights.min(), np.percentile(heights, 40), 0.02))
        level[2, 3] = -(edges[counts.argmax()] + 0.01)
    return level


def f_score(ours: np.ndarray, sensed: np.ndarray, distance: float) -> float:
    """The harmonic mean of the shares of each cloud within `distance` of the other, after a similarity ICP."""
    ours, sensed = thinned(ours, distance / 2), thinned(sensed, distance / 2)
    if len(ours) < 100:
        return 0.0
    tree = cKDTree(sensed)
    for _ in range(20):
        sample = ours[:: len(ours) // 5000 + 1]
        gaps, nearest = tree.query(sample, distance_upper_bound=2 * distance)
        if np.count_nonzero(near := np.isfinite(gaps)) >= 100:
            ours = tf.apply(metrics.alignment(sample[near], sensed[nearest[near]]), ours)
    precision, recall = (
        np.isfinite(other.query(points, distance_upper_bound=distance)[0]).mean()
        for points, other in ((ours, tree), (sensed, cKDTree(ours)))
    )
    return float(2 * precision * recall / (precision + recall + 1e-9))


class FloorPlan:
    """The sensor's. Every cloud has z up and the floor at zero."""

    def __init__(self, sensed: np.ndarray) -> None:
        self._edges = [np.arange(sensed[:, axis].min() - 1, sensed[:, axis].max() + 1, CELL) for axis in (0, 1)]
        self.obstacles = self.obstacles_of(sensed)
        floor = self.counts(sensed[np.abs(sensed[:, 2]) < ON_THE_FLOOR]) > 0
        self.free = floor & ~ndimage.binary_dilation(self.obstacles, NEAR)
        self.is_scored = np.count_nonzero(self.free) >= LEAST_FREE

    def scores(self, ours: np.ndarray) -> tuple[float, float]:
        """The shares of free floor that these cells block, and of obstacles that they find."""
        return float(ours[self.free].mean()), float(ndimage.binary_dilation(ours, NEAR)[self.obstacles].mean())

    def obstacles_of(self, points: np.ndarray) -> np.ndarray:
        low, high = OBSTACLE_HEIGHTS
        return self.counts(thinned(points[(low < points[:, 2]) & (points[:, 2] < high)], VOXEL)) >= LEAST_VOXELS

    def counts(self, points: np.ndarray) -> np.ndarray:
        return np.histogram2d(points[:, 0], points[:, 1], self._edges)[0]
