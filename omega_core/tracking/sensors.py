"""What the camera has beside it, and what the wheels and the IMU expect of the next frame."""

from dataclasses import dataclass, field

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.imu import GRAVITY, ImuBuffer
from omega_core.geometry.pose_buffer import PoseBuffer
from omega_core.map.trust import Trust
from omega_core.stamps import SECOND
from omega_core.tracking.config import TRACKING

Stamped = tuple[int, np.ndarray]
"""A stamp, and map_from_camera then."""


@dataclass(eq=False)
class Sensors:
    odometry: PoseBuffer = field(default_factory=PoseBuffer)
    imu: ImuBuffer = field(default_factory=ImuBuffer)
    camera_height: float = 0.0
    hinted: bool = False
    """Whether any depth hint has come."""
    unusable: dict[str, str] = field(default_factory=dict)
    """By source of scale: why its last message had to be ignored."""

    @property
    def feel_motion(self) -> bool:
        return bool(len(self.odometry) or len(self.imu))

    def turn(self, start: int, end: int, trust: Trust) -> np.ndarray | None:
        """start_from_end (3, 3) over a short time, by a gyro that the images have vouched for."""
        mean = self.imu.mean(start + trust.imu_delay, end + trust.imu_delay) if trust.gyro else None
        if mean is None or end - start > TRACKING.steady_motion[1] * SECOND:
            return None
        return tf.rotation((mean - trust.biases)[:3] * (end - start) / SECOND)

    def step(self, start: int, end: int) -> np.ndarray | None:
        """start_from_end, by odometry."""
        before, after = self.odometry.at(start), self.odometry.at(end, ahead=True)
        return None if before is None or after is None else tf.invert(before) @ after

    def expected(self, last: Stamped, guess: np.ndarray, stamp: int, trust: Trust, metric: bool) -> np.ndarray | None:
        """A guess at the pose, with what the sensors know put in. None if they know nothing."""
        step = self.step(last[0], stamp) if trust.odometry_axes is not False else None
        turn = self.turn(last[0], stamp, trust)
        if step is None and turn is None:
            return None
        rolled = step is not None and metric and trust.believes("odom")
        position = (last[1] @ step if rolled else guess)[:3, 3]
        return tf.compose(last[1][:3, :3] @ (step[:3, :3] if turn is None and step is not None else turn), position)

    def up(self, stamp: int) -> np.ndarray | None:
        """In the camera's axes, if the last moments' mean acceleration can only be gravity.

        Nothing has checked the mount yet, and a wrong one turns up far aside, so the picture must be upright by it.
        """
        means = (self.imu.mean(stamp - round(seconds * SECOND), stamp) for seconds in TRACKING.levelling_times)
        if (mean := next((mean for mean in means if mean is not None), None)) is None:
            return None
        rate, force = np.linalg.norm(mean.reshape(2, 3), axis=1)
        steady = rate < TRACKING.at_rest[0] and abs(force / GRAVITY - 1) < TRACKING.at_rest[1]
        return mean[3:] / force if steady and -mean[4] > force * np.cos(TRACKING.upright) else None
