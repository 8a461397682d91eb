"""Keyframes, what is stored against them, and what is left of those that were dropped."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.cloud import Cloud
from omega_core.geometry.floor import Floor
from omega_core.geometry.imu import Preintegrated
from omega_core.map.config import MAP
from omega_core.map.depth import KeyframeDepth

BEND = 5


@dataclass(frozen=True, eq=False)
class Anchored:
    """A camera's place against a keyframe, so that it follows every later correction of the map."""

    keyframe: int
    local: np.ndarray
    """The similarity from the camera, in the map's unit of the time, to the keyframe."""


@dataclass(frozen=True, eq=False)
class Span:
    """What the IMU felt on the way to a keyframe."""

    start: int
    """The keyframe before."""
    felt: Preintegrated
    delay: int
    """Nanoseconds that were added to both stamps."""
    lever: np.ndarray
    """Where the IMU is in the camera's frame, in metres."""


@dataclass(frozen=True, eq=False)
class Inertial:
    """The IMU's state at a keyframe, in that keyframe's own axes and unit."""

    biases: np.ndarray
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))
    up: np.ndarray | None = None
    """None until the motion has shown the velocity and the scale."""
    span: Span | None = None


@dataclass(frozen=True, eq=False)
class Keyframe:
    id: int
    """That of its frame, so ids rise with time. A loaded map's are negative."""
    stamp: int
    pose: np.ndarray
    """map_from_camera."""
    seen: np.ndarray
    """Of `SIGHTING`."""
    range: float
    """Typical depth of the scene, in the keyframe's own unit."""
    segment: int
    """Keyframes of one segment share an origin and a unit. A loss that cannot be recovered begins another."""
    zoom: float = 1.0
    """Map units per unit of what is stored against it."""
    bend: np.ndarray = field(default_factory=lambda: np.zeros(BEND))
    """Weights of `bend_basis` that take the priors in `seen` to log depth in map units."""
    twist: np.ndarray = field(default_factory=lambda: np.zeros(6))
    """Per second, in its own axes and unit."""
    dense: KeyframeDepth | None = None
    later: KeyframeDepth | None = None
    """The newest view from about here, if something has come or gone since."""
    floor: Floor | None = None
    """In metres, by the mount or the camera's height."""
    odometry: np.ndarray | None = None
    """odom_from_camera, in metres."""
    slack: float = 0.0
    """Metres or radians by which that may be off, because odometry came seldom."""
    inertial: Inertial | None = None
    log_metres: dict[str, float] = field(default_factory=dict)
    """Log of metres per unit of the keyframe, by `depth_hint` and by `camera_height`."""

    def __post_init__(self) -> None:
        self.pose.flags.writeable = self.seen.flags.writeable = False

    @property
    def frozen(self) -> bool:
        """Part of a loaded map, which stays where it is."""
        return self.id < 0

    @property
    def scene_depth(self) -> float:
        return self.range * self.zoom

    @property
    def twist_in_map_units(self) -> np.ndarray:
        return self.twist * np.repeat([self.zoom, 1], 3)

    @property
    def similarity(self) -> np.ndarray:
        return self.pose @ tf.scaling(self.zoom)

    @property
    def map_from_dense(self) -> np.ndarray:
        assert self.dense is not None
        return self.similarity @ self.dense.local

    def hold(self, map_from_camera: np.ndarray) -> Anchored:
        return Anchored(self.id, tf.invert(self.similarity) @ map_from_camera)

    def undistorted(self, camera: Pinhole) -> "Keyframe":
        seen = self.seen.copy()
        seen["pixel"] = camera.undistorted(seen["pixel"])
        dense, later = (each and each.undistorted(camera) for each in (self.dense, self.later))
        return replace(self, seen=seen, dense=dense, later=later)


@dataclass(frozen=True, eq=False)
class Remnant:
    """The keyframes that were dropped from a full map, as one body that moves with the keyframe after them."""

    segment: int
    similarity: np.ndarray
    """map_from_remnant. All below is in the remnant's frame and unit."""
    ids: np.ndarray
    similarities: np.ndarray
    """Of each of `ids`, so that what was stored against them still has a place."""
    cloud: Cloud
    range: float


def up_by_imu(keyframes: Sequence[Keyframe]) -> np.ndarray | None:
    """In the map, by the newest of these keyframes to which an IMU has been fitted."""
    known = [(k.id, k.pose, k.inertial.up) for k in keyframes if k.inertial and k.inertial.up is not None]
    _, pose, up = max(known, key=lambda each: each[0], default=(0, None, None))
    return None if pose is None else pose[:3, :3] @ up


def separation(a_from_b: np.ndarray, depth: float) -> np.ndarray:
    """How many keyframes apart two views of a scene this deep are."""
    return np.hypot(tf.length(a_from_b) / (MAP.keyframe_step * depth), tf.angle(a_from_b) / MAP.keyframe_turn)


def bend_basis(camera: Pinhole, pixels: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """(N, BEND): the ways in which the network errs across a whole view. Scale, two terms in log depth, two of tilt."""
    near = priors.clip(-MAP.bend_range, MAP.bend_range)
    return np.column_stack([np.ones(len(priors)), near, near**2, (pixels - camera.centre) / camera.centre])
