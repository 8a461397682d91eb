"""A rectified frame, in the forms that tracking reads."""

from dataclasses import dataclass

import cv2
import numpy as np

from omega_core.geometry.floor import Floor
from omega_core.geometry.resize import averaged
from omega_core.tracking.config import TRACKING

THUMBNAIL = (80, 60)


@dataclass(frozen=True, eq=False)
class Image:
    id: int
    stamp: int
    rgb: np.ndarray
    grey: np.ndarray
    thumbnail: np.ndarray
    blank: bool
    floor: Floor | None = None
    """In metres, where the mount gives it."""
    repeats: int = 0
    """Nanoseconds for which the camera has been giving this very picture."""
    frozen: bool = False
    """Whether it has, although the camera moved. It is then `blank` too."""

    @classmethod
    def of(cls, id: int, stamp: int, rgb: np.ndarray, valid: np.ndarray, floor: Floor | None = None) -> "Image":
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        thumbnail = averaged(grey, THUMBNAIL, 4).astype(np.float32)
        return cls(id, stamp, rgb, grey, thumbnail, _is_blank(grey, thumbnail, valid), floor)

    @property
    def first_shown(self) -> int:
        return self.stamp - self.repeats

    def differs_from(self, other: "Image") -> bool:
        changed = np.abs(self.thumbnail - other.thumbnail) > TRACKING.changed_shade
        return bool(changed.mean() > TRACKING.changed_share)


def _is_blank(grey: np.ndarray, thumbnail: np.ndarray, valid: np.ndarray) -> bool:
    """Whether nothing stands out in the thumbnail, above what is left there of the sensor's noise."""
    detail = np.abs(thumbnail - cv2.blur(thumbnail, (3, 3)))
    counted = detail[cv2.resize(valid.view(np.uint8), THUMBNAIL, interpolation=cv2.INTER_NEAREST) > 0]
    noise = float(np.median(cv2.absdiff(grey[::8, :-2:8], grey[::8, 2::8]))) * np.sqrt(thumbnail.size / grey.size)
    standing_out = np.count_nonzero(counted > max(TRACKING.blank_contrast, 5 * noise))
    return bool(standing_out <= TRACKING.blank_share * detail.size)
