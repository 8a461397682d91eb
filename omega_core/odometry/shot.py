"""A rectified frame, and what has been learnt about where it was taken."""

from dataclasses import dataclass

import cv2
import numpy as np

from omega_core.mapping.atlas import Anchored, Keyframe

THUMBNAIL = (80, 60)
BLANK_CONTRAST = 2.0
"""Grey levels. Noise and vignetting stay below this in a thumbnail; the edge of any object is above it."""


@dataclass(frozen=True, eq=False)
class Fix:
    """A pose, and the evidence for it."""

    pose: np.ndarray
    """map_from_camera."""
    seen: np.ndarray
    """The landmarks that agree with it, as `SIGHTING`; empty if it is unverified."""
    covariance: np.ndarray
    """(6, 6), of translation and rotation in the camera's axes."""
    residual: float
    """Median reprojection error in pixels; NaN if it is unverified."""
    depth: float
    """Median depth of the scene, in map units."""


class Shot:
    def __init__(self, stamp: int, image: np.ndarray, valid: np.ndarray) -> None:
        self.stamp, self.image = stamp, image
        self.grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        self.thumbnail = cv2.resize(self.grey, THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)
        self.blank = _is_blank(self.grey, self.thumbnail, valid)
        self.fix: Fix | None = None
        self.doubt = ""
        """Why its pose is degraded."""
        self.place: Anchored | None = None
        self.keyframe: Keyframe | None = None
        """The one that `place` is stored against."""
        self.depth: np.ndarray | None = None
        """The network's depth in the unit of `place`, once it has come."""


def _is_blank(grey: np.ndarray, thumbnail: np.ndarray, valid: np.ndarray) -> bool:
    """Whether nothing stands out in the thumbnail, above what is left there of the sensor's noise."""
    detail = np.abs(thumbnail - cv2.blur(thumbnail, (3, 3)))
    counted = detail[cv2.resize(valid.view(np.uint8), THUMBNAIL, interpolation=cv2.INTER_NEAREST) > 0]
    noise = float(np.median(cv2.absdiff(grey[::8, :-2:8], grey[::8, 2::8]))) * np.sqrt(thumbnail.size / grey.size)
    return bool(np.count_nonzero(counted > max(BLANK_CONTRAST, 5 * noise)) <= 0.005 * detail.size)
