"""Noticing a picture that has frozen. A real sensor's noise never repeats, but a simulator's picture at rest does."""

from dataclasses import replace

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.map.trust import Trust
from omega_core.stamps import SECOND
from omega_core.tracking.config import TRACKING
from omega_core.tracking.image import Image
from omega_core.tracking.sensors import Sensors
from omega_core.tracking.tracked import TrackedFrame

SUDDEN = "the picture stopped dead while the camera was moving: has it frozen?"


class Freezing:
    def __init__(self, sensors: Sensors) -> None:
        self._sensors, self._sudden = sensors, False
        self._last: Image | None = None

    def checked(self, image: Image, placed: TrackedFrame | None, trust: Trust) -> Image:
        """With how long it has been repeated, and frozen if the camera has moved meanwhile."""
        last, self._last = self._last, image
        if last is None or not (
            np.array_equal(image.thumbnail, last.thumbnail) and np.array_equal(image.rgb, last.rgb)
        ):
            return image
        if not last.repeats and placed and placed.fit:
            speed = placed.fit.twist / np.repeat([placed.fit.scene_depth, 1], 3)
            self._sudden = bool(np.linalg.norm(speed) > TRACKING.sudden_stop)
        image = replace(image, repeats=image.stamp - last.first_shown)
        due = image.repeats > TRACKING.repeating * SECOND and not image.blank
        frozen = last.frozen or (due and self._has_moved(image, trust))
        self._last = replace(image, blank=True, frozen=True) if frozen else image
        return self._last

    def doubt(self, image: Image) -> str:
        return SUDDEN * (self._sudden and image.repeats > TRACKING.repeating * SECOND)

    def _has_moved(self, image: Image, trust: Trust) -> bool:
        metres, radians = TRACKING.frozen_motion
        if (step := self._sensors.step(image.first_shown, image.stamp)) is not None:
            self._sudden = False
            return bool(tf.length(step) > metres or tf.angle(step) > radians)
        turn = self._sensors.turn(image.stamp - round(TRACKING.repeating * SECOND), image.stamp, trust)
        return turn is not None and bool(self._sudden or tf.angle(turn) > radians)
