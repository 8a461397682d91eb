"""Noticing that something has come or gone since a view was stored."""

import cv2
import numpy as np

from omega_core.dense.config import DENSE
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.depth_views import compare_depth
from omega_core.map.depth import KeyframeDepth, colours
from omega_core.tracking.tracked import FrameDepth


def has_changed(
    camera: Pinhole, rgb: np.ndarray, depth: FrameDepth, known: KeyframeDepth, known_from_frame: np.ndarray
) -> bool:
    """Whether a patch of the view differs in both depth and colour. Depth alone may be the network's whim."""
    size = known.depth.shape[::-1]
    own = cv2.resize(np.where(depth.sure, depth.depth, np.float32(np.nan)), size, interpolation=cv2.INTER_NEAREST_EXACT)
    found = compare_depth(camera, own, known_from_frame, known.depth)
    elsewhere = (np.abs(found.gaps) > DENSE.changed_depth).view(np.uint8)
    solid = cv2.morphologyEx(elsewhere, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)) > 0  # not the fringe of an edge
    if solid.mean() < DENSE.changed_share:
        return False
    shown = cv2.resize(rgb[::2, ::2], size, interpolation=cv2.INTER_AREA)
    change = recolouring(shown, found.sample(colours(known)), found.agree(DENSE.agreement))
    return bool((solid & (change > DENSE.recoloured / 2)).mean() > DENSE.changed_share)


def recolouring(own: np.ndarray, theirs: np.ndarray, same: np.ndarray) -> np.ndarray:
    """Grey levels by which two pictures differ, once their exposures agree where they show the `same` surfaces."""
    ours, others = (sum(cv2.mean(picture, same.view(np.uint8))) + 1 for picture in (own, theirs))
    differences = cv2.absdiff(own, cv2.convertScaleAbs(theirs, alpha=ours / others))
    return cv2.medianBlur(np.maximum.reduce(cv2.split(differences)), 3)
