"""What comes out of the pipeline."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from omega_core.geometry.camera import Pinhole
from omega_core.geometry.cloud import Cloud
from omega_core.geometry.floor import Floor
from omega_core.network.prediction import Prediction


class State(Enum):
    INITIALISING = "initialising"
    TRACKING = "tracking"
    DEGRADED = "degraded"
    LOST = "lost"


@dataclass(frozen=True, eq=False)
class Motion:
    """Continuous odometry, in metres. Vectors and covariances are ordered translation, then rotation."""

    pose: np.ndarray
    """odom_from_camera. Loop closures do not move it."""
    covariance: np.ndarray
    """(6, 6), in the odom frame's axes."""
    twist: np.ndarray
    """(6,), per second, in the camera's axes."""
    twist_covariance: np.ndarray


@dataclass(frozen=True, eq=False)
class Estimate:
    """Where one frame was taken, and how far to believe it."""

    stamp: int
    epoch: int
    """A stretch with one origin and one unit."""
    state: State
    reason: str
    """Why the state is not tracking. Under tracking: why output is not metric yet, or a sensor is not used."""
    scale_source: str
    """`odom`, `imu`, `depth_hint` or `camera_height`; empty while the unit is arbitrary."""
    up_source: str
    """`mount`, `imu`, `floor` or `camera`."""
    intrinsics: str
    """`calibrated`, `estimated` or `guessed`."""
    pose: np.ndarray | None = None
    """map_from_camera, with optical axes; None if the frame is not placed."""
    covariance: np.ndarray | None = None
    """(6, 6), of the pose against the landmarks around it, in the camera's axes."""
    landmarks: int = 0
    residual: float = float("nan")
    """Median reprojection error in pixels."""
    motion: Motion | None = None

    @property
    def metric(self) -> bool:
        return bool(self.scale_source)


@dataclass(frozen=True, eq=False)
class Result:
    """A frame that the network has seen."""

    estimate: Estimate
    camera: Pinhole
    """Of `image` and `depth`. With no calibration it may have distortion, which its `undistort` removes."""
    image: np.ndarray
    depth: np.ndarray
    """(H, W) float32 along z, in the epoch's unit. NaN where unsure, and everywhere if the frame is not followed."""
    prediction: Prediction | None
    """The network's own output, with the registers; None if it was not finite."""
    fingerprint: str
    """Covers weights, preprocessing and window rule: registers are comparable only under one fingerprint."""
    noise: np.ndarray | None = None
    """(H, W): the standard deviation of `depth`, as a share of it."""
    floor: Floor | None = None
    """In metres. None if it is unknown, or if `depth` is not to be steered by."""

    @property
    def skipped_depth(self) -> bool:
        """Whether `depth` is NaN only because it was not asked for."""
        return self.prediction is not None and self.prediction.depth is None

    @property
    def cloud(self) -> Cloud:
        return Cloud.from_depth(self.camera, self.depth, self.image)
