"""A second opinion on the up that a segment began with, from a floor in one picture or an IMU at rest."""

import math
from dataclasses import replace

import numpy as np

from omega_core.geometry import verticals
from omega_core.map.snapshot import Segment, Snapshot
from omega_core.mapping import edits
from omega_core.mapping.config import MAPPING
from omega_core.tracking.tracked import TrackedFrame


def without_floor(about: Segment) -> Segment:
    """No longer called level, if it was so by one picture alone."""
    guessed = about.up_source == "floor" and about.scale_source != "camera_height"
    return replace(about, up_source="camera") if guessed else about


def without_faulty_imu(snapshot: Snapshot, segment: int) -> Snapshot:
    """No longer called level, if it was so by an IMU that has turned out faulty and was never fitted."""
    about = snapshot.segments[segment]
    if about.up_source != "imu" or not snapshot.trust.imu_fault or segment in snapshot.loaded:
        return snapshot
    fitted = any(keyframe.inertial and keyframe.inertial.up is not None for keyframe in snapshot.members(segment))
    return snapshot if fitted else edits.with_segment(snapshot, segment, replace(about, up_source="camera"))


class LevelCheck:
    """Asks the edges in the next few keyframes, until most of them agree."""

    def __init__(self) -> None:
        self._ups: list[np.ndarray] = []
        self._left = MAPPING.level_views

    def updated(self, snapshot: Snapshot, frame: TrackedFrame) -> Snapshot:
        keyframe = snapshot.keyframes[frame.image.id]
        about, rotation = snapshot.segments[keyframe.segment], keyframe.pose[:3, :3]
        if not self._left or frame.begins or without_floor(about) is about or keyframe.segment in snapshot.loaded:
            return snapshot
        self._left -= 1
        if (up := verticals.clearest_up(snapshot.camera, frame.image.grey, rotation[2])) is not None:
            self._ups.append(rotation @ up)
        if len(self._ups) < 2 or (up := verticals.agreed_up(self._ups)) is None:
            return snapshot
        self._left = 0
        if up[2] > math.cos(verticals.VERTICALS.same):
            return snapshot
        return edits.with_segment(snapshot, keyframe.segment, without_floor(about))
