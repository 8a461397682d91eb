"""How well two whole views agree, where landmarks cannot say: on a tiled floor they also fit one tile off."""

from typing import NamedTuple

import cv2
import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.depth_views import compare_depth
from omega_core.map.depth import colours
from omega_core.map.keyframe import Keyframe
from omega_core.tracking.config import TRACKING


class Overlap(NamedTuple):
    factor: float
    """From the unit of one view's depth to that of the other's."""
    share: float
    """Of the first's depth, that then agrees."""


def overlap(camera: Pinhole, depth: np.ndarray, other_from_camera: np.ndarray, other: np.ndarray) -> Overlap | None:
    found = compare_depth(camera, depth, other_from_camera, other, stride=4)
    if np.count_nonzero(found.shared) < TRACKING.fewest_shared:
        return None
    middle = float(np.median(found.gaps[found.shared]))
    agreeing = np.count_nonzero(found.agree(TRACKING.overlap_gap, middle))
    return Overlap(np.exp(middle), agreeing / np.count_nonzero(np.isfinite(depth[2::4, 2::4])))


def resemblance(camera: Pinhole, old: Keyframe, pose: np.ndarray, rgb: np.ndarray, depth: np.ndarray) -> float:
    """Where they overlap, the lesser of the colours' correlation and the share of depth, in any unit, that agrees."""
    assert old.dense is not None
    found = compare_depth(camera, old.dense.depth, tf.invert(pose) @ old.map_from_dense, depth)
    if np.count_nonzero(shared := found.shared) < TRACKING.fewest_shared:
        return 0.0
    small = cv2.resize(rgb, old.dense.depth.shape[::-1], interpolation=cv2.INTER_AREA)
    then, now = (
        each - each.mean(0) for each in (colours(old.dense)[shared], camera.sample(small, found.pixels[shared]))
    )
    correlation = (then * now).sum() / (np.linalg.norm(then) * np.linalg.norm(now) + 1e-9)
    agreeing = found.agree(TRACKING.resemblance_gap, float(np.median(found.gaps[shared])))
    return float(min(correlation, agreeing[shared].mean()))
