"""Whether the path holds across a gap in the images. A few landmarks fit a wrong pose too, if they are far or alike."""

from typing import NamedTuple

import numpy as np

from omega_core.stamps import SECOND
from omega_core.tracking.config import TRACKING
from omega_core.tracking.image import Image
from omega_core.tracking.tracked import PoseFit, TrackedFrame


def needed(held: int) -> int:
    """Landmarks that carry the path across a gap, if so many were held before it."""
    return max(TRACKING.fewest_sure, round(TRACKING.gap_share * held))


def is_a_leap(last: TrackedFrame | None, image: Image, fit: PoseFit, needed: int) -> bool:
    """Whether this fit crosses a gap with too little to show for it. With no landmarks, any step is one."""
    gap = last is not None and image.first_shown - last.image.first_shown > TRACKING.gap * SECOND
    return fit.landmarks < (needed if gap else 1)


class Leap(NamedTuple):
    first_new: int
    """The first landmark's id since."""
    needed: int

    def is_confirmed(self, fit: PoseFit) -> bool:
        """Whether a fit rests on landmarks from before."""
        return bool(np.count_nonzero(fit.seen["id"] < self.first_new) >= self.needed)
