"""Whether a whole view looks like an old one. Landmarks alone cannot say: on a tiled floor they also fit a tile off."""

import cv2
import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.mapping.atlas import Scan
from omega_core.mapping.voxels import colours

DEPTH_GAP, FEWEST_PIXELS = 0.15, 50


def resemblance(
    camera: Pinhole, scan: Scan, map_from_camera: np.ndarray, image: np.ndarray, depth: np.ndarray
) -> float:
    """Where they overlap, the lesser of the colours' correlation and the share of depth, in any unit, that agrees."""
    points = camera.unproject(scan.depth.astype(np.float32))
    known = np.isfinite(points[..., 2])
    there = tf.apply(tf.invert(map_from_camera) @ scan.place.similarity, points[known])
    pixels = camera.project(there)
    gaps = np.log(camera.sample(depth, pixels) / np.maximum(there[:, 2], 1e-9))
    shared = camera.contains(pixels) & np.isfinite(gaps)
    if np.count_nonzero(shared) < FEWEST_PIXELS:
        return 0.0
    small = cv2.resize(image, scan.depth.shape[::-1], interpolation=cv2.INTER_AREA)
    old, new = (rgb - rgb.mean(0) for rgb in (colours(scan)[known][shared], camera.sample(small, pixels[shared])))
    correlation = (old * new).sum() / (np.linalg.norm(old) * np.linalg.norm(new) + 1e-9)
    return float(min(correlation, np.mean(np.abs(gaps[shared] - np.median(gaps[shared])) < DEPTH_GAP)))
