"""Whether a view needs a keyframe of its own."""

import numpy as np

from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot, shared
from omega_core.tracking.config import TRACKING
from omega_core.tracking.tracked import PoseFit


def nearest_keyframe(snapshot: Snapshot, fit: PoseFit, segment: int) -> tuple[Keyframe, bool]:
    """The keyframe to store a frame against, and whether it covers that frame's view."""
    nearest, distances = snapshot.nearest(fit.pose, fit.scene_depth, segment, TRACKING.crowd)
    counts, seen = shared(fit.seen["id"], nearest), len(fit.seen)
    if fit.by_two_views:
        return nearest[0], False
    crowded = np.count_nonzero(distances < 1) == TRACKING.crowd
    if crowded and seen >= TRACKING.plenty and counts.max() >= TRACKING.fewest:
        return nearest[counts.argmax()], True
    near = (distances < 1) & (counts >= TRACKING.covering * seen)
    if not near.any():
        return nearest[counts.argmax()], False
    fading = seen < TRACKING.fading * np.array([len(keyframe.seen) for keyframe in nearest])
    guessed = len(nearest) == 1 and fit.residual > TRACKING.guessed_residual
    covering = near & ~((fading | guessed) & ((distances > TRACKING.fading_step) | (0 < seen < TRACKING.starved)))
    return nearest[(covering if covering.any() else near).argmax()], bool(covering.any())
