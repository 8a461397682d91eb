"""Carrying the pose on the IMU while the images cannot place it."""

from collections import deque

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.imu import GRAVITY
from omega_core.map.keyframe import Anchored, up_by_imu
from omega_core.map.snapshot import Snapshot
from omega_core.stamps import SECOND
from omega_core.tracking.config import TRACKING
from omega_core.tracking.image import Image
from omega_core.tracking.sensors import Sensors
from omega_core.tracking.tracked import TrackedFrame


class Reckoning:
    def __init__(self, sensors: Sensors) -> None:
        self._sensors, self._sound = sensors, deque[tuple[int, Anchored]](maxlen=128)

    def note(self, frame: TrackedFrame) -> None:
        """Only sound poses are started from."""
        if frame.begins:
            self._sound.clear()
        elif frame.place and not frame.degraded_reason and not frame.image.repeats:
            self._sound.append((frame.image.stamp, frame.place))

    def carried(self, image: Image, snapshot: Snapshot) -> TrackedFrame | None:
        """None unless an IMU has been fitted to a metric map, and the last sound pose is recent."""
        trust, imu = snapshot.trust, self._sensors.imu
        if not self._sound or not trust.gyro or not trust.believes("imu"):
            return None
        stamp, place = self._sound[-1]
        earlier = min(self._sound, key=lambda each: abs(stamp - each[0] - TRACKING.velocity_time * SECOND))
        segment, keyframe = snapshot.segment_of(place), snapshot.keyframes.get(place.keyframe)
        if not (keyframe and snapshot.segments[segment].scale_source and snapshot.segment_of(earlier[1]) == segment):
            return None
        if (
            image.stamp - stamp > TRACKING.longest_carry * SECOND
            or (up := up_by_imu(snapshot.members(segment))) is None
        ):
            return None
        before, after = (
            imu.integrate(start + trust.imu_delay, end + trust.imu_delay, trust.biases)
            for start, end in ((earlier[0], stamp), (stamp, image.stamp))
        )
        if before is None or after is None or max(float(before.gap), float(after.gap)) > TRACKING.steady_motion[1]:
            return None
        first, last = snapshot.pose(earlier[1]), snapshot.pose(place)
        gained, moved = before.change.reshape(2, 3) @ first[:3, :3].T
        position = tf.apply(last, imu.lever)
        mean = (position - tf.apply(first, imu.lever) - moved) / before.seconds
        velocity = mean + gained - GRAVITY * before.seconds / 2 * up
        position += after.seconds * (velocity - GRAVITY * after.seconds / 2 * up) + last[:3, :3] @ after.change[3:]
        rotation = last[:3, :3] @ after.turn
        pose = tf.compose(rotation, position - rotation @ imu.lever)
        return TrackedFrame(image, None, keyframe.hold(pose), carried_for=float(after.seconds))


def covariance(seconds: float) -> np.ndarray:
    """Of a pose that has been carried for so long."""
    noise = [np.polyval(each[::-1], seconds) for each in (TRACKING.carried_shift, TRACKING.carried_turn)]
    return np.diag(np.repeat(noise, 3) ** 2)
