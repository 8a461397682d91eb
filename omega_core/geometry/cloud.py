"""Coloured points."""

from dataclasses import dataclass

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole


@dataclass(frozen=True, eq=False)
class Cloud:
    points: np.ndarray
    """(N, 3) float32, all finite."""
    colours: np.ndarray
    """(N, 3) RGB bytes."""

    @classmethod
    def empty(cls) -> "Cloud":
        return cls(np.zeros((0, 3), np.float32), np.zeros((0, 3), np.uint8))

    @classmethod
    def from_depth(cls, camera: Pinhole, depth: np.ndarray, image: np.ndarray) -> "Cloud":
        """The pixels that have depth, in the optical frame."""
        kept = np.flatnonzero(np.isfinite(depth))
        return cls(camera.unproject(depth).reshape(-1, 3).take(kept, 0), image.reshape(-1, 3).take(kept, 0))

    def moved(self, transform: np.ndarray) -> "Cloud":
        return Cloud(tf.apply(transform, self.points).astype(np.float32), self.colours)
