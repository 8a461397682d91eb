"""The one way to compare depth between two views."""

from dataclasses import dataclass

import numpy as np

from omega_core.geometry.camera import Pinhole
from omega_core.geometry.compiled import compiled


@dataclass(frozen=True, eq=False)
class Comparison:
    """For each pixel of one depth image."""

    pixels: np.ndarray
    """(H, W, 2): where its point lies in the other view."""
    gaps: np.ndarray
    """Log of the other view's depth there over the point's: positive where that view sees through the point.

    NaN where the point is out of that view, or where either has no depth.
    """
    index: np.ndarray
    """(H, W): the flat index of the other image's nearest pixel."""

    def sample(self, image: np.ndarray) -> np.ndarray:
        """From an image on the grid of the other's depth."""
        return image.reshape(-1, *image.shape[2:]).take(self.index, 0)

    @property
    def shared(self) -> np.ndarray:
        return np.isfinite(self.gaps)

    def agree(self, tolerance: float, offset: float = 0.0) -> np.ndarray:
        return np.abs(self.gaps - offset) < tolerance


def compare_depth(
    camera: Pinhole, depth: np.ndarray, other_from_own: np.ndarray, other: np.ndarray, stride: int = 1
) -> Comparison:
    """Both images are of `camera`, at any size, and NaN where unknown. `other_from_own` may be a similarity."""
    points = camera.unproject(depth.astype(np.float32, copy=False))[stride // 2 :: stride, stride // 2 :: stride]
    lens = np.array([*camera.size, camera.fx, camera.fy, camera.radial], np.float32)
    arrays = (np.ascontiguousarray(each, np.float32) for each in (points, other_from_own, other))
    pixels, ratios, index = _compare(*arrays, lens)
    with np.errstate(divide="ignore"):
        return Comparison(pixels, np.log(ratios), index)


@compiled
def _compare(
    points: np.ndarray, move: np.ndarray, other: np.ndarray, lens: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Pinhole.project` and `Pinhole.sample`, in one pass over the points."""
    (width, height, fx, fy, radial), (rows, columns), shape = lens, other.shape, points.shape[:2]
    pixels, ratios = np.full((*shape, 2), -1e6, np.float32), np.full(shape, np.nan, np.float32)
    index = np.zeros(shape, np.intp)
    for i in range(shape[0]):
        for j in range(shape[1]):
            a, b, c = points[i, j, 0], points[i, j, 1], points[i, j, 2]
            z = move[2, 0] * a + move[2, 1] * b + move[2, 2] * c + move[2, 3]
            if z > 1e-9:
                x = (move[0, 0] * a + move[0, 1] * b + move[0, 2] * c + move[0, 3]) / z
                y = (move[1, 0] * a + move[1, 1] * b + move[1, 2] * c + move[1, 3]) / z
                bulge = 2 / (1 + np.sqrt(max(1 - 4 * radial * (x * x + y * y), 1e-4))) if radial else 1.0
                u, v = x * bulge * fx + (width - 1) / 2, y * bulge * fy + (height - 1) / 2
                pixels[i, j, 0], pixels[i, j, 1] = u, v
                if 0 <= u <= width - 1 and 0 <= v <= height - 1:
                    row, column = int((v + 0.5) * rows / height), int((u + 0.5) * columns / width)
                    ratios[i, j], index[i, j] = other[row, column] / z, row * columns + column
    return pixels, ratios, index
