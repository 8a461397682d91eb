"""What odometry, depth hints and the floor say about the map's scale, and about up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.floor import FLOOR, Floor, find_floor
from omega_core.map.keyframe import Keyframe
from omega_core.mapping.config import MAPPING


class Readings(NamedTuple):
    keyframes: np.ndarray
    log_factors: np.ndarray
    """By how much the map should grow at each of those keyframes for its unit to be the metre."""
    noise: np.ndarray

    def agreed(self) -> tuple[float, float]:
        """The robust mean log factor, and its standard error."""
        gaps = self.log_factors - np.median(self.log_factors)
        weights = 1 / (self.noise**2 + gaps**2)
        scatter = 1.5 * np.median(np.abs(gaps)) / np.sqrt(len(gaps))
        return float(np.average(self.log_factors, weights=weights)), float(np.hypot(weights.sum() ** -0.5, scatter))


def readings(members: Sequence[Keyframe], start: int = 0) -> Readings | None:
    """What the keyframes `members[start:]` of one segment say about its scale."""
    rows = []
    for index, keyframe in enumerate(members[start:], start):
        if travelled := _travelled(keyframe, members[max(0, index - MAPPING.baseline_keyframes) : index]):
            rows.append((keyframe.id, *travelled))
        elif np.isfinite(keyframe.log_metres):
            rows.append((keyframe.id, keyframe.log_metres - np.log(keyframe.zoom), MAPPING.depth_reading_noise))
    ids, log_factors, noise = np.array(rows).reshape(-1, 3).T
    return Readings(ids.astype(int), log_factors, noise) if rows else None


def from_hint(depth: np.ndarray, hint: np.ndarray) -> float | None:
    """Metres per unit of `depth`, from metric depth on the same grid. Both are NaN where they have no value."""
    ratios = (hint / depth)[np.isfinite(hint) & np.isfinite(depth)]
    return float(np.median(ratios)) if len(ratios) >= 10 else None


def from_floor(camera: Pinhole, depth: np.ndarray, mount: Floor | None, height: float) -> tuple[float, Floor] | None:
    """Metres per unit of `depth`, and the floor in metres, from the mount or from the camera's height alone."""
    seen = find_floor(camera, depth, mount.up if mount else None) if mount or height else None
    if seen is None or mount is None:
        return seen and (height / seen.height, Floor(seen.up, height))
    on_it = np.abs(seen.heights(camera.unproject(depth))) < FLOOR.thickness * seen.height
    factor = from_hint(np.where(on_it, depth, np.nan), mount.depth(camera, depth.shape))
    return (factor, mount) if factor else None


def has_travelled(members: Sequence[Keyframe]) -> bool:
    """Whether odometry gives the newest one's reading."""
    return _travelled(members[-1], members[-1 - MAPPING.baseline_keyframes : -1]) is not None


def _travelled(keyframe: Keyframe, earlier: Sequence[Keyframe]) -> tuple[float, float] | None:
    """Compare the longest recent baseline with odometry's."""
    known = [other for other in earlier if other.odometry is not None]
    if keyframe.odometry is None or not known:
        return None
    seen = tf.invert(keyframe.pose) @ np.array([other.pose for other in known])
    best = int(tf.length(seen).argmax())
    felt = tf.invert(keyframe.odometry) @ known[best].odometry
    units, metres = float(tf.length(seen[best])), float(tf.length(felt))
    baseline = np.array([units / keyframe.scene_depth, metres])
    if abs(tf.angle(seen[best]) - tf.angle(felt)) > MAPPING.slip or (baseline < MAPPING.least_baseline).any():
        return None
    noise = np.linalg.norm([MAPPING.wheel_reading_noise, *(MAPPING.position_noise / baseline)])
    return float(np.log(metres / units)), float(noise)


def up_from_odometry(keyframes: Sequence[Keyframe]) -> np.ndarray | None:
    """Up in the map, if odometry moves the way that the camera is seen to: otherwise its axes are not the camera's."""
    known = [(keyframe.pose, keyframe.odometry) for keyframe in keyframes if keyframe.odometry is not None]
    if not known:
        return None
    seen, felt = np.array(known).transpose(1, 0, 2, 3)
    steps = [(tf.invert(poses[-1]) @ poses)[:, :3, 3].ravel() for poses in (seen, felt)]
    if steps[0] @ steps[1] < MAPPING.same_course * np.linalg.norm(steps[0]) * np.linalg.norm(steps[1]):
        return None
    up = np.einsum("nij,nj->i", seen[:, :3, :3], felt[:, 2, :3])
    return up / np.linalg.norm(up)
