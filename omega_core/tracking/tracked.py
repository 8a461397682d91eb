"""What tracking gives."""

from dataclasses import dataclass, field

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.floor import Floor
from omega_core.map.keyframe import Anchored, separation
from omega_core.map.snapshot import Segment, Snapshot
from omega_core.tracking.config import TRACKING
from omega_core.tracking.image import Image


@dataclass(frozen=True, eq=False)
class PoseFit:
    """A pose, and the evidence for it, against one snapshot."""

    pose: np.ndarray
    """map_from_camera."""
    seen: np.ndarray
    """The landmarks that agree with it, as `SIGHTING`; empty if it is unverified."""
    covariance: np.ndarray
    """(6, 6), of translation and rotation in the camera's axes."""
    residual: float
    """Median reprojection error in pixels; NaN if it is unverified."""
    scene_depth: float
    """The harmonic mean, which sets the parallax, in map units."""
    landmarks: int
    """How many confirm it. The first frame of a segment is right by definition, and counts its corners."""
    twist: np.ndarray = field(default_factory=lambda: np.zeros(6))
    """Per second, in the camera's axes; zero if the last frame is too long ago to tell."""
    by_two_views: bool = False
    """Whether it has shown the landmarks' depths to be wrong, so that they should be adjusted at once."""
    misfit: float = 1.0
    """The noise that the sightings show, over the noise that `covariance` assumed."""
    proven: int = 0
    """Of the landmarks, those that two keyframes have seen. The others may yet turn out to be on a mover."""

    @property
    def support(self) -> int:
        return self.landmarks + TRACKING.proven_votes * self.proven


@dataclass(frozen=True, eq=False)
class TrackedFrame:
    image: Image
    fit: PoseFit | None = None
    """None if the frame is not placed."""
    place: Anchored | None = None
    """Against a keyframe of the snapshot that it was tracked in. The first frame of a segment has none."""
    degraded_reason: str = ""
    is_keyframe: bool = False
    """Whether the mapper is to make one of it."""
    begins: Segment | None = None
    depth_scale: float | None = None
    """For a frame that no landmark confirms: map units per unit of the network's depth."""
    carried_for: float = 0.0
    """For a frame with a place and no fit: the seconds for which the IMU has carried the pose."""
    earlier: tuple[Image, Anchored] | None = None
    """For a keyframe: the image and the place of a frame a moment before, which show what has moved."""
    breaks_path: bool = False
    """Whether it is sound, but nothing ties it to the frames before a gap."""

    def place_in(self, snapshot: Snapshot) -> Anchored:
        """Of a placed frame. Once the mapper has made it a keyframe, it is wherever that is."""
        place = Anchored(self.image.id, np.eye(4)) if self.is_keyframe and snapshot.knows(self.image.id) else self.place
        assert place is not None
        return place

    def pose_in(self, snapshot: Snapshot) -> np.ndarray:
        return snapshot.pose(self.place_in(snapshot))

    def segment_in(self, snapshot: Snapshot) -> int:
        return snapshot.segment_of(self.place_in(snapshot))

    def zoom_in(self, snapshot: Snapshot) -> float:
        """Map units now, per map unit when it was tracked."""
        return float(tf.scale_of(snapshot.similarity(self.place_in(snapshot))))

    def separation_in(self, snapshot: Snapshot, pose: np.ndarray) -> float:
        """How many keyframes away a pose is."""
        assert self.fit is not None
        similarity = snapshot.similarity(self.place_in(snapshot))
        depth = self.fit.scene_depth * float(tf.scale_of(similarity))
        return float(separation(tf.invert(tf.rigid_part(similarity)) @ pose, depth))


@dataclass(frozen=True, eq=False)
class FrameDepth:
    """A placed frame's depth on the network's grid, in the unit of `place`."""

    place: Anchored
    depth: np.ndarray
    sure: np.ndarray
    """Where it may be published."""
    noise: np.ndarray
    """The standard deviation of its logarithm."""
    floor: Floor | None = None
    """In metres, if it is known."""

    def everywhere_in(self, snapshot: Snapshot) -> np.ndarray:
        return self.depth * np.float32(tf.scale_of(snapshot.similarity(self.place)))

    def sure_in(self, snapshot: Snapshot) -> np.ndarray:
        """In map units, and NaN where unsure."""
        return np.where(self.sure, self.everywhere_in(snapshot), np.float32(np.nan))
