"""Bringing the network's depth into the map's unit, correcting it with landmarks, and withholding what is unsure."""

import cv2
import numpy as np
from scipy import ndimage

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole

LEAST_CONFIDENCE = 1.5
"""Confidence is trained towards 0.2 over the relative error, so this withholds errors of about 13% and more."""
FLYING_EDGE = 0.12
"""Change of log depth across three pixels, in a 256-pixel image, beyond which a pixel hangs between two surfaces."""
GRID, LOG_DEPTH_CELL, LAYERS = 16, 0.15, 24


def sure(depth: np.ndarray, confidence: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Where depth may be published: confident, off flying edges, and inside the valid part of the view."""
    square = np.ones((3, 3), np.uint8)
    jump = cv2.morphologyEx(np.log(depth), cv2.MORPH_GRADIENT, square)
    return (confidence > LEAST_CONFIDENCE) & (jump < FLYING_EDGE * np.sqrt(256 / max(depth.shape))) & valid


def _weights(noise: np.ndarray) -> np.ndarray:
    return 1 / (1 + (noise / 0.03) ** 2)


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
    pixels = camera.project(points)
    log_depth = np.log(depth)
    scale = log_scale(camera, depth, points, noise)
    sampled = camera.sample(log_depth, pixels)
    gaps = np.log(points[:, 2]) - sampled - scale
    weights = _weights(noise) / (1 + (gaps / 0.2) ** 4)
    middle, rows = np.median(sampled), max(2, round(GRID * camera.height / camera.width))

    def layer(values: np.ndarray) -> np.ndarray:
        return np.clip((values - middle) / LOG_DEPTH_CELL + LAYERS / 2, 0, LAYERS - 1.001).astype(np.float32)

    cell = np.clip((pixels + 0.5) / camera.size * (GRID, rows), 0, (GRID - 1, rows - 1)).astype(np.intp)
    at = (layer(sampled).round().astype(np.intp) * rows + cell[:, 1]) * GRID + cell[:, 0]
    sums = [np.bincount(at, values, LAYERS * rows * GRID) for values in (weights * gaps, weights)]
    grids = np.array(sums, np.float32).reshape(2, LAYERS, rows, GRID)
    field = np.zeros_like(grids[0])
    for reach, doubt in ((4.0, 0.002), (1.0, 0.02)):  # a broad correction, then a local one where landmarks are dense
        total, weight = ndimage.gaussian_filter(grids, (0, 1.0, reach, reach), mode="constant", truncate=3)
        field = (total + doubt * field) / (weight + doubt)
    height, width = depth.shape
    x, y = (
        np.clip((np.arange(n, dtype=np.float32) + 0.5) * m / n - 0.5, 0, m - 1)
        for n, m in ((width, GRID), (height, rows))
    )
    layers = layer(log_depth)
    lower = np.floor(layers)
    pairs = np.stack([field[:-1], field[1:]], -1).reshape(-1, GRID, 2)
    around = cv2.remap(pairs, np.tile(x, (height, 1)), lower * rows + y[:, None], cv2.INTER_LINEAR)
    return depth * np.exp(np.float32(scale) + around[..., 0] + (layers - lower) * (around[..., 1] - around[..., 0]))


def overlap(
    camera: Pinhole, depth: np.ndarray, other_from_camera: np.ndarray, other: np.ndarray
) -> tuple[float, float] | None:
    """The factor from the unit of `depth` to that of another view's, and the share of `depth` that then agrees."""
    points = tf.apply(other_from_camera, camera.unproject(depth)[2::4, 2::4].reshape(-1, 3))
    points = points[np.isfinite(points[:, 2])]
    pixels = camera.project(points)
    inside = camera.contains(pixels)
    gaps = np.log(camera.sample(other, pixels[inside]).astype(np.float32) / points[inside, 2])
    gaps = gaps[np.isfinite(gaps)]
    if len(gaps) < 50:
        return None
    middle = np.median(gaps)
    return float(np.exp(middle)), float(np.count_nonzero(np.abs(gaps - middle) < 0.1) / len(points))


def slants(camera: Pinhole, depth: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """(N, 2): change of log depth per pixel of the view. Zero at the edges of things, where it means nothing."""
    log_depth, reach = np.log(depth), 8
    ahead, behind = (
        np.stack([camera.sample(log_depth, pixels + sign * step) for step in reach * np.eye(2)], 1) for sign in (1, -1)
    )
    here = camera.sample(log_depth, pixels)[:, None]
    rises = np.stack([ahead - here, here - behind]) / reach
    return np.where(rises.prod(0) > 0, np.sign(rises[0]) * np.abs(rises).min(0), 0).clip(-0.015, 0.015)
