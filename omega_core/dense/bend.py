"""Bringing the network's depth into the map's unit, and bending it to sparse points."""

import cv2
import numpy as np
from scipy import ndimage

from omega_core.dense.config import DENSE
from omega_core.geometry.camera import Pinhole


def _weights(noise: np.ndarray) -> np.ndarray:
    return 1 / (1 + (noise / DENSE.well_known) ** 2)


def log_scale(camera: Pinhole, depth: np.ndarray, points: np.ndarray, noise: np.ndarray) -> float:
    """Log of the factor that takes `depth` to landmarks, (N, 3) in the camera, whose log depths have this noise."""
    gaps = np.log(points[:, 2] / camera.sample(depth, camera.project(points)))
    order = np.argsort(gaps)
    running = np.cumsum(_weights(noise)[order])
    return float(gaps[order[np.searchsorted(running, running[-1] / 2)]])


def fit_to_landmarks(camera: Pinhole, depth: np.ndarray, points: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The network's depth scaled and then bent to the landmarks.

    The correction is smooth across the image and in depth, so that it does not leak over the edges of things.
    """
    pixels, columns = camera.project(points), DENSE.grid
    log_depth = np.log(depth)
    scale = log_scale(camera, depth, points, noise)
    sampled = camera.sample(log_depth, pixels)
    gaps = np.log(points[:, 2]) - sampled - scale
    weights = _weights(noise) / (1 + (gaps / DENSE.outlying) ** 4)
    middle, rows = np.median(sampled), max(2, round(columns * camera.height / camera.width))

    def layer(values: np.ndarray) -> np.ndarray:
        return np.clip((values - middle) / DENSE.layer + DENSE.layers / 2, 0, DENSE.layers - 1.001).astype(np.float32)

    cell = np.clip((pixels + 0.5) / camera.size * (columns, rows), 0, (columns - 1, rows - 1)).astype(np.intp)
    at = (layer(sampled).round().astype(np.intp) * rows + cell[:, 1]) * columns + cell[:, 0]
    sums = [np.bincount(at, values, DENSE.layers * rows * columns) for values in (weights * gaps, weights)]
    grids = np.array(sums, np.float32).reshape(2, DENSE.layers, rows, columns)
    field = np.zeros_like(grids[0])
    for reach, inertia in DENSE.passes:
        total, weight = ndimage.gaussian_filter(grids, (0, 1.0, reach, reach), mode="constant", truncate=3)
        field = (total + inertia * field) / (weight + inertia)
    height, width = depth.shape
    x, y = (
        np.clip((np.arange(n, dtype=np.float32) + 0.5) * m / n - 0.5, 0, m - 1)
        for n, m in ((width, columns), (height, rows))
    )
    layers = layer(log_depth)
    lower = np.floor(layers)
    pairs = np.stack([field[:-1], field[1:]], -1).reshape(-1, columns, 2)
    around = cv2.remap(pairs, np.tile(x, (height, 1)), lower * rows + y[:, None], cv2.INTER_LINEAR)
    return depth * np.exp(np.float32(scale) + around[..., 0] + (layers - lower) * (around[..., 1] - around[..., 0]))
