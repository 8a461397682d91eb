"""The map's depth images as views, and choosing the others that one is measured or checked against."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omega_core.dense.config import DENSE
from omega_core.geometry import transforms as tf
from omega_core.map.depth import KeyframeDepth
from omega_core.map.keyframe import Keyframe


@dataclass(frozen=True, eq=False)
class DepthView:
    dense: KeyframeDepth
    similarity: np.ndarray
    """From its camera and unit to the map."""
    shows_change: bool = False

    @cached_property
    def pose(self) -> np.ndarray:
        return tf.rigid_part(self.similarity)

    @cached_property
    def unit(self) -> float:
        """Its median depth, in map units."""
        return float(tf.scale_of(self.similarity))


def depth_views(keyframes: Iterable[Keyframe]) -> list[DepthView]:
    """Oldest first."""
    views = [
        DepthView(dense, keyframe.similarity @ dense.local, dense is keyframe.later)
        for keyframe in keyframes
        for dense in (keyframe.dense, keyframe.later)
        if dense
    ]
    return sorted(views, key=lambda view: view.dense.order)


def best_views(pose: np.ndarray, depth: float, poses: np.ndarray, baseline: float, count: int) -> list[int]:
    """Those of `poses` that look at the same things, from about this share of the scene's depth to one side."""
    from_others = tf.invert(pose) @ poses.reshape(-1, 4, 4)
    sideways = np.linalg.norm(from_others[:, :3, 3] * [1, 1, DENSE.forward], axis=1) / depth + 1e-6
    aim = tf.apply(tf.invert(from_others), np.array([0, 0, depth]))
    off_aim = np.arctan2(np.hypot(aim[:, 0], aim[:, 1]), aim[:, 2])
    turn = np.arccos(from_others[:, 2, 2].clip(-1, 1))
    unfit = np.log(sideways / baseline) ** 2 + (off_aim**2 + turn**2 / 4) / DENSE.off_aim**2
    return [index for index in np.argsort(unfit)[:count].tolist() if off_aim[index] < np.pi / 2]
