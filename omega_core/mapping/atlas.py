"""Keyframes and landmarks, which own pose and scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from omega_core.errors import OmegaError
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole

PATCH_SIDE = 23
RECENT = 15
"""Keyframes older than this many are from an earlier visit."""
KEYFRAME_STEP, KEYFRAME_TURN = 0.08, np.radians(12)
"""Two views are a keyframe apart after moving this share of the scene's depth, or after turning this far."""

LANDMARK = np.dtype(
    [
        ("point", "f8", 3),
        ("covariance", "f4", (3, 3)),
        ("host", "i4"),  # index of the keyframe that first saw it
        ("slant", "f4", 2),  # change of log depth per pixel in the host
        ("sightings", "i4"),  # keyframes that hold it
        ("misses", "i4"),  # keyframes that should have held it
    ]
)
SIGHTING = np.dtype(
    [
        ("id", "i4"),
        ("pixel", "f4", 2),
        ("covariance", "f4", (2, 2)),
        ("prior", "f4"),  # log of the network's depth there, or NaN
    ]
)


def sightings(ids: np.ndarray, pixels: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    table = np.empty(len(ids), SIGHTING)
    table["id"], table["pixel"], table["covariance"], table["prior"] = ids, pixels, covariances, np.nan
    return table


@dataclass(eq=False)
class Anchor:
    """A keyframe's place in the map. What is stored against it follows every later correction."""

    pose: np.ndarray
    """map_from_camera."""
    zoom: float = 1.0
    """Map units per unit of what is stored against it."""

    @property
    def similarity(self) -> np.ndarray:
        return self.pose @ tf.scaling(self.zoom)

    def hold(self, pose: np.ndarray) -> "Anchored":
        return Anchored(self, tf.invert(self.similarity) @ pose)


@dataclass(frozen=True, eq=False)
class Anchored:
    anchor: Anchor
    local: np.ndarray

    @property
    def similarity(self) -> np.ndarray:
        """Takes what was measured from this camera, in the unit of the time, to the map as it is now."""
        return self.anchor.similarity @ self.local

    @property
    def pose(self) -> np.ndarray:
        return tf.rigid_part(self.similarity)


@dataclass(frozen=True, eq=False)
class Scan:
    """The network's view of a keyframe, or of the first frame after it that the network had time for."""

    place: Anchored
    jpeg: np.ndarray
    depth: np.ndarray
    """float16, NaN where unsure, in the unit of `place`."""
    signature: np.ndarray
    """A unit vector that is alike for views of the same place."""

    def image(self, flag: int = cv2.IMREAD_COLOR) -> np.ndarray:
        """The rectified frame; RGB unless `flag` asks for grey."""
        image = cv2.imdecode(self.jpeg, flag)
        assert image is not None
        return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


@dataclass(eq=False)
class Keyframe:
    stamp: int
    anchor: Anchor
    seen: np.ndarray
    """Of `SIGHTING`."""
    range: float
    """Median depth of the scene, in the anchor's unit."""
    segment: int
    """Keyframes of one segment share an origin and a unit. A loss that cannot be recovered begins another."""
    log_scale: float = 0.0
    """Log of map units per unit of the priors in `seen`."""
    scan: Scan | None = None
    odometry: np.ndarray | None = None
    """odom_from_camera, in metres."""
    log_metres: float = np.nan
    """Log of metres per unit of the anchor, from a depth hint or the floor."""
    frozen: bool = False
    """Part of a loaded map, which stays where it is."""

    @property
    def depth(self) -> float:
        return self.range * self.anchor.zoom


@dataclass
class Segment:
    scale_source: str = ""
    """What made it metric; empty while its unit is arbitrary."""
    up_source: str = "camera"
    metric_from_before: np.ndarray = field(default_factory=lambda: np.eye(4))
    """The similarity by which it was switched to metres."""


@dataclass(eq=False)
class Atlas:
    camera: Pinhole
    keyframes: list[Keyframe] = field(default_factory=list)
    landmarks: np.ndarray = field(default_factory=lambda: np.zeros(0, LANDMARK))
    patches: np.ndarray = field(default_factory=lambda: np.zeros((0, PATCH_SIDE, PATCH_SIDE), np.uint8))
    """What each landmark looked like in its host."""
    count: int = 0
    """Rows of `landmarks` and `patches` in use."""
    segments: list[Segment] = field(default_factory=list)
    loops: list[tuple[int, int]] = field(default_factory=list)
    revisits: bool = True
    """Whether keyframes from earlier visits are used again. A loaded map's always are."""
    corrections: int = 0
    """How often whole stretches of the map have been moved."""

    def require(self, camera: Pinhole, calibrated: bool) -> None:
        """Refuse a camera other than the one that the map was made with."""
        if camera.size != self.camera.size or (calibrated and abs(camera.fx / self.camera.fx - 1) > 0.03):
            raise OmegaError("the loaded map was made with another camera or calibration: load another, or reset")

    def add_landmarks(self, points: np.ndarray, patches: np.ndarray, host: int) -> np.ndarray:
        ids = np.arange(self.count, self.count + len(points))
        self.count += len(points)
        if self.count > len(self.landmarks):
            rows = self.count * 5 // 4
            self.landmarks = np.resize(self.landmarks, rows)
            self.patches = np.resize(self.patches, (rows, PATCH_SIDE, PATCH_SIDE))
        self.landmarks[ids] = 0
        self.landmarks["point"][ids], self.landmarks["host"][ids], self.patches[ids] = points, host, patches
        return ids

    def members(self, segment: int) -> list[int]:
        return [index for index, keyframe in enumerate(self.keyframes) if keyframe.segment == segment]

    def poses(self, indices: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.array([self.keyframes[index].anchor.pose for index in indices]).reshape(-1, 4, 4)

    def nearest(self, pose: np.ndarray, depth: float, segment: int, count: int) -> tuple[list[int], np.ndarray]:
        """The keyframes of a segment with the views most like this one, and how many keyframes away each is."""
        members = np.array(self.members(segment))
        if not self.revisits:
            members = np.union1d(members[-RECENT:], members[[self.keyframes[index].frozen for index in members]])
        distances = separation(tf.invert(pose) @ self.poses(members), depth)
        order = np.argsort(distances)[:count]
        return members[order].tolist(), distances[order]

    def held_by(self, indices: Sequence[int], without: np.ndarray | None = None) -> np.ndarray:
        """The ids of the landmarks in any of these keyframes."""
        held = np.zeros(self.count, bool)
        for index in indices:
            held[self.keyframes[index].seen["id"]] = True
        if without is not None:
            held[without] = False
        return np.flatnonzero(held)

    def shared(self, ids: np.ndarray, indices: Sequence[int]) -> np.ndarray:
        """How many of these landmarks each of these keyframes holds."""
        wanted = np.zeros(self.count, bool)
        wanted[ids] = True
        return np.array([np.count_nonzero(wanted[self.keyframes[index].seen["id"]]) for index in indices], int)

    def move(self, indices: Sequence[int], corrections: np.ndarray) -> None:
        """Apply a similarity to each of these keyframes and to the landmarks that it hosts."""
        every = np.tile(np.eye(4), (len(self.keyframes), 1, 1))
        every[list(indices)] = corrections
        for index in indices:
            keyframe, factor = self.keyframes[index], float(tf.scale_of(every[index]))
            keyframe.anchor.pose = tf.rigid_part(every[index] @ keyframe.anchor.pose)
            keyframe.anchor.zoom *= factor
            keyframe.log_scale += np.log(factor)
        landmarks = self.landmarks[: self.count]
        moves = every[landmarks["host"]]
        landmarks["point"] = tf.apply(moves, landmarks["point"])
        landmarks["covariance"] = moves[:, :3, :3] @ landmarks["covariance"] @ moves[:, :3, :3].transpose(0, 2, 1)
        self.corrections += 1

    def forget(self, indices: Sequence[int]) -> np.ndarray:
        """Drop these keyframes and the landmarks that they host. Returns each old landmark's new id, or -1."""
        stays = np.ones(len(self.keyframes), bool)
        stays[list(indices)] = False
        new_index, kept = np.cumsum(stays) - 1, stays[self.landmarks["host"][: self.count]]
        new_ids = np.where(kept, np.cumsum(kept) - 1, -1)
        self.landmarks, self.patches = self.landmarks[: self.count][kept], self.patches[: self.count][kept]
        self.landmarks["host"], self.count = new_index[self.landmarks["host"]], len(self.landmarks)
        self.loops = [(int(new_index[a]), int(new_index[b])) for a, b in self.loops if stays[a] and stays[b]]
        self.keyframes = [keyframe for keyframe, stay in zip(self.keyframes, stays, strict=True) if stay]
        for keyframe in self.keyframes:
            keyframe.seen = renumbered(keyframe.seen, new_ids)
        return new_ids


def renumbered(seen: np.ndarray, new_ids: np.ndarray) -> np.ndarray:
    seen = seen[new_ids[seen["id"]] >= 0]
    seen["id"] = new_ids[seen["id"]]
    return seen


def separation(a_from_b: np.ndarray, depth: float) -> np.ndarray:
    """How many keyframes apart two views of a scene this deep are."""
    return np.hypot(tf.length(a_from_b) / (KEYFRAME_STEP * depth), tf.angle(a_from_b) / KEYFRAME_TURN)


def signature(appearance: np.ndarray) -> np.ndarray:
    """A unit vector for a place, from the encoder's tokens (h, w, width)."""
    pooled = appearance.mean((0, 1))
    return (pooled / (np.linalg.norm(pooled) + 1e-9)).astype(np.float32)
