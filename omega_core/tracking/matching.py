"""Descriptor matches, for steps too wide to follow and for places seen before."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from omega_core.geometry.camera import Pinhole
from omega_core.tracking.config import TRACKING
from omega_core.tracking.pose import consensus


@dataclass(frozen=True, eq=False)
class Features:
    pixels: np.ndarray
    descriptors: np.ndarray


def describe(grey: np.ndarray, usable: np.ndarray | None = None) -> Features:
    most, shrink = TRACKING.features
    small = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    mask = (
        None if usable is None else cv2.resize(usable.view(np.uint8), small.shape[::-1], None, 0, 0, cv2.INTER_NEAREST)
    )
    sift = cv2.SIFT.create(most, contrastThreshold=TRACKING.weakest_feature)
    keypoints, descriptors = sift.detectAndCompute(small, mask)
    return features_of(keypoints, descriptors, shrink)


def features_of(keypoints: Sequence[cv2.KeyPoint], descriptors: np.ndarray | None, shrink: float = 1.0) -> Features:
    """RootSIFT, the largest first, from what SIFT found in an image that was made smaller by `shrink`."""
    if descriptors is None:
        return Features(np.empty((0, 2)), np.empty((0, 128), np.float32))
    order = np.argsort([-keypoint.size for keypoint in keypoints], kind="stable")
    pixels = (np.array([keypoint.pt for keypoint in keypoints]) + 0.25) / shrink - 0.5
    return Features(pixels[order], np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1e-6))[order])


def match(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(2, M): the rows in two sets of descriptors of mutual nearest neighbours that stand out from the runner-up."""
    if min(len(a), len(b)) < 2:
        return np.zeros((2, 0), np.intp)
    similarity = a @ b.T
    rows, best = np.arange(len(similarity)), similarity.argmax(1)
    first = similarity[rows, best]
    mutual = first >= similarity.max(0)[best]
    similarity[rows, best] = -1
    kept = mutual & (1 - first < TRACKING.match_ratio**2 * (1 - similarity.max(1)))
    return np.array([rows[kept], best[kept]])


def locate(camera: Pinhole, known: Features, depth: np.ndarray, new: Features) -> tuple[np.ndarray, int] | None:
    """known_from_new in the unit of the known view's depth, and the number of matches that agree with it."""
    ours, theirs = match(known.descriptors, new.descriptors)
    there, here = known.pixels[ours], new.pixels[theirs]
    points = camera.rays(there) * camera.sample(depth, there)[:, None]
    has_depth = np.isfinite(points[:, 2])
    found = consensus(camera, points[has_depth], here[has_depth], TRACKING.match_consensus)
    return found and (found[0], len(found[1]))
