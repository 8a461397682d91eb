"""The whole map at one version. Any thread may read it, for as long as it likes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from omega_core.errors import OmegaError
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.map.config import MAP
from omega_core.map.keyframe import Anchored, Keyframe, Remnant, separation
from omega_core.map.landmarks import Landmarks, among
from omega_core.map.trust import Trust

SAME_FOCAL = 0.03
"""Share by which a camera's focal length may differ from its map's: an autofocus moves it by less."""


@dataclass(frozen=True, eq=False)
class Segment:
    """A part of the map with one origin and one unit."""

    scale_source: str = ""
    """What made it metric; empty while its unit is arbitrary."""
    up_source: str = "camera"
    switches: tuple[np.ndarray, ...] = ()
    """The similarity by which it was switched to metres, and any by which a better source has overruled that."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    camera: Pinhole
    focal_noise: float = 0.0
    """Standard deviation of the log focal length: infinite before any adjustment, and 0 in a loaded map."""
    calibrated_focal: float = 0.0
    """That of the calibration, if there is one. `camera` has what the images have made of it."""
    readout: np.ndarray = field(default_factory=lambda: np.zeros(2))
    """See `geometry.shutter`."""
    readout_noise: float = MAP.readout_noise
    depth_noise: float = MAP.depth_noise
    """How far the network's bent log depth has lately been from landmarks that parallax has settled."""
    keyframes: dict[int, Keyframe] = field(default_factory=dict)
    """By id, oldest first."""
    landmarks: Landmarks = field(default_factory=Landmarks)
    segments: tuple[Segment, ...] = ()
    loops: tuple[tuple[int, int], ...] = ()
    remnants: tuple[Remnant, ...] = ()
    revisits: bool = True
    """Whether keyframes from earlier visits are used again. A loaded map's always are."""
    fixed: np.ndarray | None = None
    """The pixels of the view that show something fixed to the camera, if any do."""
    focal_pull: float = 0.0
    """By how much the last adjustment's images alone would have changed the log focal length, where clearly so."""
    focal_doubted: bool = False
    """Whether they fit another focal length better than the calibration's, though not yet clearly."""
    trust: Trust = field(default_factory=Trust)
    version: int = 0

    def require(self, camera: Pinhole, calibrated: bool) -> None:
        """Refuse a camera other than the one that the map was made with."""
        focal = self.calibrated_focal or self.camera.fx
        if camera.size != self.camera.size or (calibrated and abs(camera.fx / focal - 1) > SAME_FOCAL):
            raise OmegaError("the loaded map was made with another camera or calibration: load another, or reset")

    @property
    def contradicted(self) -> bool:
        """Whether the images have shown the calibration's focal length to be wrong."""
        return bool(self.calibrated_focal and abs(np.log(self.camera.fx / self.calibrated_focal)) > MAP.contradicting)

    @property
    def calibrated(self) -> bool:
        """Whether there is a calibration, and it stands."""
        return bool(self.calibrated_focal) and not self.contradicted

    def unfixed(self, usable: np.ndarray) -> np.ndarray:
        """A mask of the view at any size, without what is fixed to the camera."""
        if self.fixed is None:
            return usable
        return usable & (cv2.resize(self.fixed.view(np.uint8), usable.shape[::-1], None, 0, 0, cv2.INTER_NEAREST) == 0)

    def knows(self, keyframe: int) -> bool:
        """Whether it is, or ever was, in this map."""
        return keyframe in self.keyframes or any(keyframe in remnant.ids for remnant in self.remnants)

    def similarity(self, place: Anchored) -> np.ndarray:
        """Takes what was measured from a camera, in the unit of the time, to the map as it is now."""
        owner = self._owner(place)
        if isinstance(owner, Remnant):
            return owner.similarity @ owner.similarities[np.argmax(owner.ids == place.keyframe)] @ place.local
        return owner.similarity @ place.local

    def pose(self, place: Anchored) -> np.ndarray:
        return tf.rigid_part(self.similarity(place))

    def segment_of(self, place: Anchored) -> int:
        return self._owner(place).segment

    def members(self, segment: int | None) -> list[Keyframe]:
        return [keyframe for keyframe in self.keyframes.values() if keyframe.segment == segment]

    def is_astray(self, segment: int | None) -> bool:
        """Whether there is a loaded map, and this segment has no known place in it."""
        return bool(self.loaded) and segment not in self.loaded

    @cached_property
    def loaded(self) -> set[int]:
        """The segments of the loaded map."""
        return set(self._segments[self._ids < 0].tolist())

    def poses(self, ids: np.ndarray) -> np.ndarray:
        return self._poses[self._ids.searchsorted(ids)]

    def nearest(self, pose: np.ndarray, depth: float, segment: int, count: int) -> tuple[list[Keyframe], np.ndarray]:
        """The keyframes of a segment with the views most like this one, and how many keyframes away each is."""
        rows = np.flatnonzero(self._segments == segment)
        if not self.revisits:
            rows = np.union1d(rows[-MAP.recent :], rows[self._ids[rows] < 0])
        distances = separation(tf.invert(pose) @ self._poses[rows], depth)
        order = np.argsort(distances)[:count]
        return [self.keyframes[each] for each in self._ids[rows[order]].tolist()], distances[order]

    def _owner(self, place: Anchored) -> Keyframe | Remnant:
        return self.keyframes.get(place.keyframe) or next(r for r in self.remnants if place.keyframe in r.ids)

    @cached_property
    def _ids(self) -> np.ndarray:
        return np.array(list(self.keyframes), np.int64)

    @cached_property
    def _poses(self) -> np.ndarray:
        return np.array([keyframe.pose for keyframe in self.keyframes.values()]).reshape(-1, 4, 4)

    @cached_property
    def _segments(self) -> np.ndarray:
        return np.array([keyframe.segment for keyframe in self.keyframes.values()])


def held_by(keyframes: Iterable[Keyframe], without: np.ndarray | None = None) -> np.ndarray:
    """The ids of the landmarks in any of these keyframes, ascending."""
    ids = np.sort(np.concatenate([np.zeros(0, np.int64), *(keyframe.seen["id"] for keyframe in keyframes)]))
    ids = ids[np.diff(ids, prepend=-1) > 0]
    return ids if without is None else ids[~among(ids, np.sort(without))]


def shared(ids: np.ndarray, keyframes: Sequence[Keyframe]) -> np.ndarray:
    """How many of these landmarks each of these keyframes holds."""
    ids = np.sort(ids)
    return np.array([np.count_nonzero(among(keyframe.seen["id"], ids)) for keyframe in keyframes], int)
