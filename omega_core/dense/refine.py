"""Bringing the network's depth into the map's unit, correcting it with landmarks, and withholding what is unsure."""

import cv2
import numpy as np
from scipy import ndimage

from omega_core.dense.config import DENSE
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.map.snapshot import Snapshot
from omega_core.network.prediction import Prediction
from omega_core.tracking.tracked import FrameDepth, TrackedFrame


def refine_depth(
    snapshot: Snapshot, frame: TrackedFrame, prediction: Prediction, valid: np.ndarray
) -> FrameDepth | None:
    """A placed frame's depth, or None if nothing says what its unit is."""
    assert prediction.depth is not None and prediction.confidence is not None
    points, noise = landmarks_in_view(snapshot, frame)
    if len(points):
        depth = fit_to_landmarks(snapshot.camera, prediction.depth, points, noise) / np.float32(frame.zoom_in(snapshot))
    elif frame.depth_scale is not None:
        depth = prediction.depth * np.float32(frame.depth_scale)
    else:
        return None
    return FrameDepth(
        frame.place_in(snapshot),
        depth,
        sure(prediction.depth, prediction.confidence, valid),
        0.2 / prediction.confidence,
    )


def with_metres(snapshot: Snapshot, frame: TrackedFrame, depth: FrameDepth, hint: np.ndarray | None) -> FrameDepth:
    return depth


def landmarks_in_view(snapshot: Snapshot, frame: TrackedFrame) -> tuple[np.ndarray, np.ndarray]:
    """The landmarks that placed a frame, in its camera, and the noise of their log depths."""
    assert frame.fit is not None
    landmarks, pose = snapshot.landmarks[snapshot.landmarks.surviving(frame.fit.seen)["id"]], frame.pose_in(snapshot)
    points, axis = tf.apply(tf.invert(pose), landmarks["point"]), pose[:3, 2]
    ahead = points[:, 2] > 0
    return points[ahead], np.sqrt(np.abs(landmarks["covariance"][ahead] @ axis @ axis)) / points[ahead, 2]


def sure(depth: np.ndarray, confidence: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Where depth may be published: confident, off flying edges, and inside the valid part of the view."""
    square = np.ones((3, 3), np.uint8)
    jump = cv2.morphologyEx(np.log(depth), cv2.MORPH_GRADIENT, square)
    return (confidence > DENSE.least_confidence) & (jump < DENSE.flying_edge * np.sqrt(256 / max(depth.shape))) & valid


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
