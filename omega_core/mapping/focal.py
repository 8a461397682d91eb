"""When the focal length is adjusted, and when the images overrule a calibration."""

import math
from dataclasses import replace

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.map.config import MAP
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot
from omega_core.mapping import adjustment
from omega_core.mapping.bundle import Bundle
from omega_core.mapping.config import MAPPING
from omega_core.mapping.level import without_floor


class FocalSchedule:
    """Times are counted in keyframes of the segment."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._trial_due = MAPPING.first_trial
        self._due = (MAPPING.free if snapshot.calibrated else MAPPING.first_trial) if snapshot.focal_noise else math.inf

    def adjusted(self, before: Snapshot, keyframe: Keyframe) -> Snapshot:
        """Around a new keyframe, and with the focal length if that is due."""
        segment, count = keyframe.segment, len(before.members(keyframe.segment))
        due = count >= self._due
        snapshot = adjustment.with_focal(before, segment) if due else adjustment.around(before, keyframe)
        if before.calibrated and snapshot.contradicted:  # against its prior, so it has farther to go
            snapshot = _without_calibration(snapshot, segment)
        suspect = count < MAPPING.unproven or abs(snapshot.focal_pull) > MAPPING.suspect_pull
        if not (snapshot.calibrated and snapshot.focal_noise and suspect):
            snapshot = replace(snapshot, focal_doubted=False)
        elif count >= self._trial_due:
            snapshot, self._trial_due = _tried(snapshot, segment), count + max(1, count // 2)
        if before.calibrated and snapshot.contradicted:  # up from a picture is only as good as the focal length was
            snapshot = replace(snapshot, segments=tuple(map(without_floor, snapshot.segments)))
        if due or snapshot.calibrated != before.calibrated:
            settled = snapshot.focal_noise < MAPPING.focal_known and count >= MAPPING.focal_keyframes
            interval = count if snapshot.calibrated else min(max(1, count // 3), MAPPING.focal_interval)
            self._due = math.inf if settled else count + interval
        return snapshot


def _without_calibration(snapshot: Snapshot, segment: int) -> Snapshot:
    no_wheels = replace(snapshot.trust, odometry_axes=None)  # their heading drifts, which a wrong focal length mimics
    free = adjustment.with_focal(replace(snapshot, calibrated_focal=0.0, focal_noise=np.inf, trust=no_wheels), segment)
    return replace(free, calibrated_focal=snapshot.calibrated_focal, trust=snapshot.trust, focal_doubted=False)


def _tried(snapshot: Snapshot, segment: int) -> Snapshot:
    """With the focal length that the images alone give, if that clearly contradicts the calibration.

    A poor map gains by any adjustment, so from the first result both lenses are adjusted once more, and compared.
    """
    free = _without_calibration(snapshot, segment)
    if _contradiction(free) > 0 and _fits_better(free, snapshot, segment):
        rival, free = adjustment.with_camera(free, segment, snapshot.camera), _without_calibration(free, segment)
        if (sigmas := _contradiction(free)) > 0 and _fits_better(free, rival, segment):
            return free if sigmas > MAPPING.clear_pull else replace(snapshot, focal_doubted=True)
    return replace(snapshot, focal_doubted=False)


def _contradiction(free: Snapshot) -> float:
    """Standard deviations by which its focal length lies beyond what a sound calibration may be off."""
    return float((abs(np.log(free.camera.fx / free.calibrated_focal)) - MAP.contradicting) / free.focal_noise)


def _fits_better(free: Snapshot, calibrated: Snapshot, segment: int) -> bool:
    poses = np.array([keyframe.pose for keyframe in calibrated.members(segment)[-MAPPING.focal_keyframes :]])
    turned = tf.angle(tf.invert(poses[-1]) @ poses).max() > MAPPING.least_turn
    telling = turned and len(poses) >= MAPPING.least_views
    return _misfit(free, segment) < MAPPING.better_fit[0 if telling else 1] * _misfit(calibrated, segment)


def _misfit(snapshot: Snapshot, segment: int) -> float:
    return Bundle(snapshot, snapshot.members(segment)[-MAPPING.focal_keyframes :], [], False).misfit()
