"""Whether the path holds across a gap in the images. A few landmarks fit a wrong pose too, if they are far or alike."""

import numpy as np

from omega_core.stamps import SECOND
from omega_core.tracking.config import TRACKING
from omega_core.tracking.image import Image
from omega_core.tracking.tracked import PoseFit, TrackedFrame


def is_a_leap(last: TrackedFrame | None, image: Image, fit: PoseFit) -> bool:
    """Whether this fit crosses a gap with too little to show for it. With no landmarks, any step is one."""
    gap = last is not None and image.first_shown - last.image.first_shown > TRACKING.gap * SECOND
    return fit.landmarks < (TRACKING.fewest_sure if gap else 1)


def confirms(fit: PoseFit, first_new: int) -> bool:
    """Whether it rests on landmarks from before a leap. `first_new` is the first id given out since."""
    return bool(np.count_nonzero(fit.seen["id"] < first_new) >= TRACKING.fewest_sure)
