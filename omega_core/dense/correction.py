"""The smooth correction of a depth image that best explains the evidence about it.

The network has the shapes and edges of things, and errs slowly across them. So the unknown is the offset of log depth
in each cell of the image. From cell to cell it drifts a little or, mostly at the network's edges, begins afresh.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from omega_core.dense.config import DENSE
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.compiled import compiled


@dataclass(frozen=True, eq=False)
class Evidence:
    offsets: np.ndarray
    """(L,), evenly spaced."""
    log_depth: np.ndarray
    """(rows, columns): what they are offsets from."""
    log_likelihood: np.ndarray
    """(rows, columns, L)."""

    @classmethod
    def none(cls, log_depth: np.ndarray, cells: tuple[int, int], reach: float, count: int) -> "Evidence":
        coarse = cv2.resize(log_depth, cells, interpolation=cv2.INTER_AREA)
        offsets = np.linspace(-reach, reach, count, dtype=np.float32)
        return cls(offsets, coarse, np.zeros((*coarse.shape, count), np.float32))

    def add(self, rows: np.ndarray, columns: np.ndarray, gaps: np.ndarray, noise: np.ndarray, weight: float) -> None:
        """Measurements of the offset in single cells. Any of them may be wrong."""
        variance = (noise**2 + (self.offsets[1] - self.offsets[0]) ** 2)[:, None]
        strength = weight * np.minimum(1, DENSE.well_known**2 / variance)
        bumps = strength / (1 + (self.offsets - gaps[:, None]) ** 2 / variance)
        np.add.at(self.log_likelihood, (rows, columns), bumps.astype(np.float32))


def cells_of(camera: Pinhole, side: float) -> tuple[int, int]:
    """Columns and rows, where a square view would have `side` of each."""
    pitch = np.sqrt(camera.width * camera.height) / side
    return round(camera.width / pitch), round(camera.height / pitch)


def corrected(
    log_depth: np.ndarray, noise: np.ndarray, evidence: Evidence, smooth: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Log depth, whose expected error was `noise`, with the mean offset added; and that offset's standard deviation.

    A `smooth` one never begins afresh.
    """
    offsets, coarse = evidence.offsets, evidence.log_depth
    pitch = DENSE.cells / np.sqrt(coarse.size)
    drift = min(1 / 3, pitch / 2 * (DENSE.drift / (offsets[1] - offsets[0])) ** 2)
    spread = DENSE.doubt * cv2.resize(noise, coarse.shape[::-1], interpolation=cv2.INTER_AREA)
    prior = 1 / (1 + np.square(offsets / spread[..., None]) / 3) ** 2
    ones = np.ones((len(offsets), 1), np.float32)
    prior /= prior @ ones

    def along(likelihood: np.ndarray, axis: int) -> np.ndarray:
        jumps = DENSE.jump + 0.9 * (1 - np.exp(-np.square(np.diff(coarse, axis=axis) / np.float32(DENSE.edge * pitch))))
        return _along(likelihood, prior, np.full_like(jumps, 1e-4) if smooth else jumps, np.float32(drift), axis)

    likelihood = np.exp(evidence.log_likelihood - evidence.log_likelihood.max(2, keepdims=True))
    # Each pass counts half, because the rows, or the columns, that it joins have drawn on the same surfaces.
    posterior = np.sqrt(along(np.sqrt(along(likelihood, 1)), 0) * along(np.sqrt(along(likelihood, 0)), 1)) * prior
    total, first, second = cv2.split(posterior @ np.vander(offsets, 3, increasing=True).astype(np.float32))
    mean = first / total
    deviation = np.sqrt(np.maximum(second / total - mean**2, 0))
    mean, deviation = _upsampled(mean, deviation, coarse, log_depth, np.float32(DENSE.edge))
    return log_depth + mean, deviation


@compiled
def _along(likelihood: np.ndarray, prior: np.ndarray, jumps: np.ndarray, drift: float, axis: int) -> np.ndarray:
    """Forward and backward along each row or column: a cell's likelihood given all of its line, with a peak of 1."""
    result, count, one = likelihood.copy(), likelihood.shape[2], np.float32(1)
    message, belief, length = np.empty(count, np.float32), np.empty(count + 2, np.float32), likelihood.shape[axis]
    for line in range(likelihood.shape[1 - axis]):
        for direction in (1, -1):
            message[:] = 1
            for step in range(length - 1):
                at = step if direction == 1 else length - 1 - step
                y, x = (line, at) if axis else (at, line)
                next_y, next_x = (y, x + direction) if axis else (y + direction, x)
                jump, total = jumps[min(y, next_y), min(x, next_x)], np.float32(1e-20)
                for i in range(count):
                    belief[i + 1] = message[i] * likelihood[y, x, i]
                    total += belief[i + 1] * prior[y, x, i]
                belief[0], belief[count + 1], stay = belief[1], belief[count], (one - jump) / total
                for i in range(count):
                    blurred = belief[i + 1] + drift * (belief[i] + belief[i + 2] - belief[i + 1] - belief[i + 1])
                    message[i] = jump + stay * blurred
                    result[next_y, next_x, i] *= message[i]
    for y in range(result.shape[0]):
        for x in range(result.shape[1]):
            peak = np.float32(1e-20)
            for i in range(count):
                peak = max(peak, result[y, x, i])
            for i in range(count):
                result[y, x, i] = result[y, x, i] / peak + np.float32(1e-15)
    return result


@compiled
def _upsampled(
    first: np.ndarray, second: np.ndarray, coarse: np.ndarray, fine: np.ndarray, edge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Two images on the grid of `fine`. Each pixel takes them from the cells around it that lie at its own depth."""
    (rows, columns), (height, width), one = coarse.shape, fine.shape, np.float32(1)
    firsts, seconds = np.empty_like(fine), np.empty_like(fine)
    for y in range(height):
        v = np.float32(min(max((y + 0.5) * rows / height - 0.5, 0), rows - 1.001))
        for x in range(width):
            u = np.float32(min(max((x + 0.5) * columns / width - 0.5, 0), columns - 1.001))
            a = b = total = np.float32(0)
            for row in (int(v), int(v) + 1):
                for column in (int(u), int(u) + 1):
                    gap = (coarse[row, column] - fine[y, x]) / edge
                    near = (one - abs(v - np.float32(row))) * (one - abs(u - np.float32(column))) + np.float32(1e-3)
                    weight = near / ((one + gap * gap) * (one + gap * gap))
                    a, b, total = a + weight * first[row, column], b + weight * second[row, column], total + weight
            firsts[y, x], seconds[y, x] = a / total, b / total
    return firsts, seconds
