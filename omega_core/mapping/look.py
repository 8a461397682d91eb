"""Finding a keyframe's corners in an earlier image, and how far they are there from where a still thing would be."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import cKDTree

from omega_core.geometry.camera import Pinhole
from omega_core.mapping.config import MAPPING
from omega_core.stamps import SECOND
from omega_core.tracking import corners
from omega_core.tracking.image import Image


class Look(NamedTuple):
    """Back from a keyframe's corners to an earlier image, and where they would be in it if they were still."""

    grey: np.ndarray
    earlier: np.ndarray
    seconds: float
    pixels: np.ndarray
    far: np.ndarray
    expected: np.ndarray
    near: np.ndarray

    @classmethod
    def back(cls, camera: Pinhole, now: Image, earlier: Image, step: np.ndarray, points: np.ndarray) -> "Look":
        """`step` is earlier_from_now."""
        line = (camera.project(points @ step[:3, :3].T + share * step[:3, 3]) for share in (0, 1, MAPPING.nearer))
        return cls(now.grey, earlier.grey, max(now.stamp - earlier.stamp, 1) / SECOND, camera.project(points), *line)

    def followed(self, starts: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return followed(self.grey, self.earlier, self.pixels, starts, wanted)

    def misses(self, found: np.ndarray) -> np.ndarray:
        """Pixels from where any depth would put each."""
        ray, offset = self.near - self.far, found - self.far
        along = ((offset * ray).sum(1) / ((ray**2).sum(1) + 1e-9)).clip(0, 1)
        return np.linalg.norm(offset - along[:, None] * ray, axis=1)

    def allowed(self, typical: float) -> np.ndarray:
        """Of those, if still things typically miss by this much."""
        least, of_typical, of_parallax = MAPPING.mover_miss
        parallax = np.linalg.norm(self.expected - self.far, axis=1)
        return least + of_typical * typical + of_parallax * np.maximum(parallax, np.median(parallax))

    def sought(self, wanted: np.ndarray) -> np.ndarray:
        """Roughly where the `wanted` pixels were, by a search of the whole image for a few. NaN if it fails."""
        starts, (count, shrink, side, likeness) = np.full_like(self.pixels, np.nan), MAPPING.mover_search
        if len(lost := self.pixels[wanted]) < MAPPING.fewest_moving:
            return starts
        now, then = (
            cv2.resize(each, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
            for each in (self.grey, self.earlier)
        )
        crowding = cKDTree(lost).query(lost, [MAPPING.mover_neighbours])[0][:, 0]
        samples, shifts = lost[crowding.argsort()[: len(lost) // 2][:: max(len(lost) // 2 // count, 1)]], []
        for pixel in samples:
            patch = cv2.getRectSubPix(now, (side, side), tuple((pixel / shrink).tolist()))
            _, best, _, corner = cv2.minMaxLoc(cv2.matchTemplate(then, patch, cv2.TM_CCOEFF_NORMED))
            shifts.append((np.add(corner, (side - 1) / 2) * shrink - pixel) * (1 if best > likeness else np.nan))
        if (matched := np.isfinite(shifts).all(1)).any():
            starts[wanted] = lost + np.array(shifts)[matched][cKDTree(samples[matched]).query(lost)[1]]
        return starts


def followed(
    grey: np.ndarray, earlier: np.ndarray, pixels: np.ndarray, starts: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """Where the `wanted` pixels were; NaN for the others, and where the flow fails."""
    found = np.full_like(pixels, np.nan)
    if np.count_nonzero(wanted) >= MAPPING.fewest_moving:
        there, returns = corners.follow(grey, earlier, pixels[wanted], starts[wanted], careful=True)
        found[wanted] = np.where(np.linalg.norm(returns, axis=1, keepdims=True) < 1, there, np.nan)
    return found
