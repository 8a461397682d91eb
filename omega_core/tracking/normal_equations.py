"""The inner loops of fitting cameras to pixels: each sighting's rows, and their sums for a single pose."""

import numpy as np

from omega_core.geometry.camera import Pinhole
from omega_core.geometry.compiled import compiled

MISS, DEVIATION, DEPTH, WEIGHT = range(4)
"""The columns of `PoseEquations.verdicts`: pixels, standard deviations, z in the camera, and the robust weight."""
STEP, ERROR, LENS = slice(0, 6), 6, slice(7, 9)
"""The columns of a sighting's rows. A step of the camera is in its own axes, and a step of the point is its opposite.
The lens is the log of the focal length, and the radial distortion."""


def linearised(camera: Pinhole, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Rows (N, 2, 9) for points in the camera's axes that were seen at `pixels`."""
    return _rows(_lens(camera), np.array(points, np.float64, order="C"), np.array(pixels, np.float64, order="C"))


class PoseEquations:
    """For points in the map with covariances `spread`, seen at `pixels` with covariances `noise`."""

    def __init__(
        self, camera: Pinhole, points: np.ndarray, spread: np.ndarray, pixels: np.ndarray, noise: np.ndarray
    ) -> None:
        given = _lens(camera), points, spread, pixels, noise
        self._given = [np.array(each, np.float64, order="C") for each in given]
        self._white, self.verdicts = np.zeros((len(points), 3)), np.zeros((len(points), 4))

    def at(self, pose: np.ndarray, width: float = 0.0, inflation: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The information (6, 6) and the gradient, against a step of the camera in its own axes.

        A `width` renews the robust weights, and an `inflation` of the points' noise renews the whitening.
        """
        sums = _summed(*self._given, np.array(pose), float(width), float(inflation), self._white, self.verdicts)
        return sums[:, :6], sums[:, 6]


def _lens(camera: Pinhole) -> np.ndarray:
    return np.array([*camera.focal, *camera.centre, camera.radial])


@compiled
def _rows(lens: np.ndarray, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    rows = np.empty((len(points), 2, 9))
    for n in range(len(points)):
        _linearise(lens, points[n], pixels[n], rows[n])
    return rows


@compiled
def _summed(
    lens: np.ndarray,
    points: np.ndarray,
    spread: np.ndarray,
    pixels: np.ndarray,
    noise: np.ndarray,
    pose: np.ndarray,
    width: float,
    inflation: float,
    white: np.ndarray,
    verdicts: np.ndarray,
) -> np.ndarray:
    sums, rows, local, turned = np.zeros((6, 7)), np.zeros((2, 9)), np.zeros(3), np.zeros((2, 3))
    for n in range(len(points)):
        for i in range(3):
            local[i] = 0.0
            for j in range(3):
                local[i] += pose[j, i] * (points[n, j] - pose[j, 3])
        _linearise(lens, local, pixels[n], rows)
        verdicts[n, MISS], verdicts[n, DEPTH] = np.hypot(rows[0, 6], rows[1, 6]), local[2]
        if inflation:
            a, b, d = noise[n, 0, 0], noise[n, 0, 1], noise[n, 1, 1]
            for r in range(2):
                for i in range(3):
                    turned[r, i] = inflation * (
                        rows[r, 0] * pose[i, 0] + rows[r, 1] * pose[i, 1] + rows[r, 2] * pose[i, 2]
                    )
            for i in range(3):
                for j in range(3):
                    a += turned[0, i] * spread[n, i, j] * turned[0, j]
                    b += turned[0, i] * spread[n, i, j] * turned[1, j]
                    d += turned[1, i] * spread[n, i, j] * turned[1, j]
            a = max(a, 1e-6)
            rest = 1 / np.sqrt(max(d - b * b / a, 1e-6))
            white[n, 0], white[n, 1], white[n, 2] = 1 / np.sqrt(a), -b / a * rest, rest
        for i in range(7):
            rows[0, i], rows[1, i] = white[n, 0] * rows[0, i], white[n, 1] * rows[0, i] + white[n, 2] * rows[1, i]
        verdicts[n, DEVIATION] = np.hypot(rows[0, 6], rows[1, 6])
        if width:
            verdicts[n, WEIGHT] = (local[2] > 1e-6) / (1 + (verdicts[n, DEVIATION] / width) ** 2)
        for i in range(6):
            for j in range(7):
                sums[i, j] += verdicts[n, WEIGHT] * (rows[0, i] * rows[0, j] + rows[1, i] * rows[1, j])
    return sums


@compiled
def _linearise(lens: np.ndarray, point: np.ndarray, pixel: np.ndarray, rows: np.ndarray) -> None:
    """Fills in the `rows` of one point in the camera, as `Pinhole` projects it."""
    x, y, z, inverse = point[0], point[1], point[2], 1 / max(point[2], 1e-9)
    u, v = x * inverse, y * inverse
    bulge = 2 / (1 + np.sqrt(max(1 - 4 * lens[4] * (u * u + v * v), 1e-4)))
    outward = 2 * lens[4] * bulge**3 / (2 - bulge)
    for r in range(2):
        flat = v if r else u
        a, b = (
            (bulge * (1 - r) + outward * flat * u) * lens[r] * inverse,
            (bulge * r + outward * flat * v) * lens[r] * inverse,
        )
        c = -a * u - b * v
        rows[r, 0], rows[r, 1], rows[r, 2] = -a, -b, -c
        rows[r, 3], rows[r, 4], rows[r, 5] = b * z - c * y, c * x - a * z, a * y - b * x
        rows[r, 6] = (flat * bulge * lens[r] + lens[2 + r] if z > 1e-9 else -1e6) - pixel[r]
        rows[r, 7] = flat * bulge * lens[r]
        rows[r, 8] = rows[r, 7] * (u * u + v * v) * bulge**2 / (2 - bulge)
