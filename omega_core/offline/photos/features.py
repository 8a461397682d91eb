"""Which of a photograph's features are kept."""

import cv2
import numpy as np

from omega_core.offline.photos.config import PHOTOS
from omega_core.tracking.matching import Features, features_of


def spread_features(grey: np.ndarray, usable: np.ndarray | None) -> Features:
    """The strongest of each cell in turn. By strength alone, a sunlit tree would leave none for the wall behind it."""
    sift = cv2.SIFT.create(contrastThreshold=PHOTOS.weakest_feature)
    mask = None if usable is None else cv2.resize(usable, grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    found = sorted(sift.detect(grey, mask), key=lambda keypoint: -keypoint.response)
    if not found:
        return features_of((), None)
    cells = (cv2.KeyPoint.convert(found) * PHOTOS.cells // max(grey.shape)) @ [1, PHOTOS.cells]
    by_cell, rank = np.argsort(cells, kind="stable"), np.empty(len(found), int)
    rank[by_cell] = np.arange(len(found)) - np.searchsorted(cells[by_cell], cells[by_cell])
    kept = [found[index] for index in np.argsort(rank, kind="stable")[: PHOTOS.features]]
    return features_of(*sift.compute(grey, kept))
