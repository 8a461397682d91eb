"""What the images have shown about the other sensors."""

from dataclasses import dataclass, field

import numpy as np

UNEXPLAINED = "the IMU does not turn as the camera does: check its mount and its stamps, and the focal length"
"""The fault of an IMU for which the images may be to blame."""


@dataclass(frozen=True, eq=False)
class Trust:
    odometry_axes: bool | None = None
    """Whether odometry moves along the camera's own axes; None until it has moved. If not, only lengths count."""
    gyro: bool = False
    """Whether the IMU has been seen to turn as the camera does."""
    imu_fault: str = ""
    imu_delay: int = 0
    """Nanoseconds by which its stamps are later than the camera's."""
    biases: np.ndarray = field(default_factory=lambda: np.zeros(6))
    """The newest, of the gyro and of the accelerometer, in the camera's axes."""
    hint_fault: str = ""
    """Why the last depth hint was not taken..."""
    hinted_at: int = 0
    """...and its frame's stamp."""
    disbelieved: frozenset[str] = frozenset()
    """The sources of scale that others contradict."""
    disagreement: str = ""
    """How, for the user."""
    outvoted: bool = False
    """Whether two sources agree against those, so that the metres are not in doubt."""

    def believes(self, source: str) -> bool:
        return source not in self.disbelieved and not (source == "imu" and self.imu_fault)
