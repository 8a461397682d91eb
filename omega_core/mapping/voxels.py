"""The fused cloud: the keyframes' scans averaged in voxels, in bounded memory."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.cloud import Cloud
from omega_core.mapping.atlas import Scan

VOXEL, FARTHEST = 0.008, 4.0
"""The finest voxel, and the range beyond which depth is too coarse to keep, both in median depths."""
_BITS = 21


class Voxels:
    """When there are more than `capacity` voxels, they all grow."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.size = capacity, 0.0
        self._sums = np.zeros((0, 7))  # x, y, z, red, green, blue, count
        self._pending: list[np.ndarray] = []

    def add(self, cloud: Cloud, depth: float) -> None:
        self.size = self.size or VOXEL * depth
        self._pending.append(np.column_stack([cloud.points, cloud.colours, np.ones(len(cloud.points))]))
        if sum(map(len, self._pending)) > self.capacity:
            self._merge()

    def cloud(self) -> Cloud:
        self._merge()
        means = self._sums[:, :6] / self._sums[:, 6:]
        return Cloud(means[:, :3].astype(np.float32), means[:, 3:].round().astype(np.uint8))

    def _merge(self) -> None:
        sums, dirty = np.concatenate([self._sums, *self._pending]), bool(self._pending)
        while dirty and len(sums):
            cells = np.floor(sums[:, :3] / (sums[:, 6:] * self.size)).astype(np.int64) % (1 << _BITS)
            voxel = np.unique(cells @ (1 << _BITS * np.arange(3)), return_inverse=True)[1]
            sums = np.column_stack([np.bincount(voxel, column) for column in sums.T])
            if dirty := len(sums) > self.capacity:
                self.size *= 1.3
        self._sums, self._pending = sums, []


@lru_cache(8)
def colours(scan: Scan) -> np.ndarray:
    """RGB on the grid of the scan's depth. It is kept for a while, since each neighbour asks for it too."""
    return cv2.resize(scan.image(cv2.IMREAD_REDUCED_COLOR_4), scan.depth.shape[::-1], interpolation=cv2.INTER_AREA)


def steady_depth(camera: Pinhole, scan: Scan, neighbours: Sequence[Scan]) -> np.ndarray:
    """A scan's depth without what has moved: what its neighbours see through, or see in another colour."""
    depth = scan.depth.astype(np.float32)
    depth[depth > FARTHEST] = np.nan
    points, own = np.nan_to_num(camera.unproject(depth)), colours(scan).astype(np.float32)
    for other in neighbours:
        there = tf.apply(tf.invert(other.place.similarity) @ scan.place.similarity, points)
        pixels = camera.project(there)
        inside = camera.contains(pixels) & np.isfinite(depth)
        gap = camera.sample(other.depth, pixels) / np.maximum(there[..., 2], 1e-9) - 1
        same = inside & (np.abs(gap) < 0.1)
        theirs = camera.sample(colours(other), pixels).astype(np.float32)
        exposure = own[same].sum() / (theirs[same].sum() + 1) if same.any() else 1
        recoloured = same & (cv2.medianBlur(np.abs(own - exposure * theirs).max(2).astype(np.float32), 3) > 45)
        depth[(inside & (gap > 0.1)) | recoloured] = np.nan
    return depth
