"""Readings of the map's scale, and those that depth hints and the floor give."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from omega_core.geometry.camera import Pinhole
from omega_core.geometry.floor import FLOOR, Floor, find_floor
from omega_core.map.keyframe import Keyframe
from omega_core.mapping.config import MAPPING


class Readings(NamedTuple):
    keyframes: np.ndarray
    log_factors: np.ndarray
    """By how much the map should grow at each of those keyframes for its unit to be the metre."""
    noise: np.ndarray

    @classmethod
    def joined(cls, each: Iterable["Readings | None"]) -> "Readings | None":
        found = list(filter(None, each))
        return cls(*map(np.concatenate, zip(*found, strict=True))) if found else None

    def agreed(self) -> tuple[float, float]:
        """The robust mean log factor, and its standard error."""
        gaps = self.log_factors - np.median(self.log_factors)
        weights = 1 / (self.noise**2 + gaps**2)
        scatter = 1.5 * np.median(np.abs(gaps)) / np.sqrt(len(gaps))
        return float(np.average(self.log_factors, weights=weights)), float(np.hypot(weights.sum() ** -0.5, scatter))


def from_depth(keyframes: Sequence[Keyframe], source: str) -> Readings | None:
    """What `depth_hint` or `camera_height` has said at these keyframes."""
    rows = [(k.id, k.log_metres[source] - np.log(k.zoom)) for k in keyframes if source in k.log_metres]
    ids, log_factors = np.array(rows).reshape(-1, 2).T
    return Readings(ids.astype(int), log_factors, np.full(len(rows), MAPPING.depth_reading_noise)) if rows else None


def from_hint(depth: np.ndarray, hint: np.ndarray) -> float | None:
    """Metres per unit of `depth`, from metric depth on the same grid. Both are NaN where they have no value."""
    ratios = (hint / depth)[np.isfinite(hint) & np.isfinite(depth)]
    return float(np.median(ratios)) if len(ratios) >= 10 else None


def hint_fault(hint: np.ndarray) -> str:
    """What is wrong with a hint, whatever the map's scale."""
    values = hint[np.isfinite(hint)]
    nearest, farthest = MAPPING.hint_range
    if len(values) and not nearest < (middle := float(np.median(values))) < farthest:
        return (
            f"the depth hints put the scene {middle:.3g} m away: floats must be in metres, and integers in millimetres"
        )
    return ""


def from_floor(camera: Pinhole, depth: np.ndarray, mount: Floor | None, height: float) -> tuple[float, Floor] | None:
    """Metres per unit of `depth`, and the floor in metres, from the mount or from the camera's height alone."""
    seen = find_floor(camera, depth, mount.up if mount else None) if mount or height else None
    if seen is None or mount is None:
        return seen and (height / seen.height, Floor(seen.up, height))
    on_it = np.abs(seen.heights(camera.unproject(depth))) < FLOOR.thickness * seen.height
    factor = from_hint(np.where(on_it, depth, np.nan), mount.depth(camera, depth.shape))
    return (factor, mount) if factor else None
