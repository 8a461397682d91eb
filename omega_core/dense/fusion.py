"""The fused cloud of one segment of the map."""

import copy
from collections.abc import Sequence

import cv2
import numpy as np

from omega_core.dense.config import DENSE
from omega_core.dense.voxels import Voxels
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.cloud import Cloud
from omega_core.geometry.depth_views import compare_depth
from omega_core.map.depth import colours
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot


def with_depth(snapshot: Snapshot, segment: int) -> list[Keyframe]:
    return [keyframe for keyframe in snapshot.members(segment) if keyframe.dense]


def confirmed_depth(camera: Pinhole, keyframes: Sequence[Keyframe], index: int) -> np.ndarray:
    """A keyframe's depth where other views confirm it, and no more see through it, averaged with theirs.

    What has moved goes too: others see through it, or see another colour there.
    """
    keyframe, others = keyframes[index], witnesses(keyframes, index)
    assert keyframe.dense is not None
    depth, own = keyframe.dense.depth.astype(np.float32), colours(keyframe.dense).astype(np.float32)
    depth[depth > DENSE.farthest] = np.nan
    seeing, confirming, against, gaps = np.zeros((4, *depth.shape), np.float32)
    for other in others:
        assert other.dense is not None
        other_from_own = tf.invert(other.map_from_dense) @ keyframe.map_from_dense
        found = compare_depth(camera, depth, other_from_own.astype(np.float32), other.dense.depth)
        near, theirs = found.agree(DENSE.agreement), camera.sample(colours(other.dense), found.pixels)
        exposure = np.float32(own[near].sum() / (theirs[near].sum() + 1) if near.any() else 1)
        change = cv2.medianBlur(np.maximum.reduce(cv2.split(np.abs(own - exposure * theirs))), 3)
        same = near & (change < DENSE.recoloured)
        seeing, confirming, against = seeing + found.shared, confirming + same, against + (found.gaps > DENSE.agreement)
        gaps += np.where(same, found.gaps, 0)
    kept = (confirming >= seeing.clip(min(1, len(others)), DENSE.confirmations)) & (against <= confirming)
    return np.where(kept, depth * np.exp(gaps / (confirming + 1)), np.float32(np.nan))


def witnesses(keyframes: Sequence[Keyframe], index: int) -> list[Keyframe]:
    """Those that look at the same things from far enough away to tell a wrong depth."""
    from_others = tf.invert(keyframes[index].pose) @ np.array([keyframe.pose for keyframe in keyframes])
    baseline = tf.length(from_others) / keyframes[index].scene_depth + 1e-6
    aim = tf.apply(tf.invert(from_others), np.array([0, 0, keyframes[index].scene_depth]))
    off_aim = np.arctan2(np.hypot(aim[:, 0], aim[:, 1]), aim[:, 2])
    turn = np.arccos(from_others[:, 2, 2].clip(-1, 1))
    unfit = np.log(baseline / DENSE.baseline) ** 2 + (off_aim**2 + turn**2 / 4) / DENSE.off_aim**2
    return [keyframes[other] for other in np.argsort(unfit).tolist() if other != index][: DENSE.witnesses]


def add_keyframes(voxels: Voxels, snapshot: Snapshot, keyframes: Sequence[Keyframe]) -> None:
    seeing = with_depth(snapshot, keyframes[0].segment)
    _add(voxels, snapshot.camera, seeing, [seeing.index(each) for each in keyframes if each.dense])


def _add(voxels: Voxels, camera: Pinhole, keyframes: Sequence[Keyframe], indices: Sequence[int]) -> None:
    for index in indices:
        keyframe = keyframes[index]
        assert keyframe.dense is not None
        cloud = Cloud.from_depth(camera, confirmed_depth(camera, keyframes, index), colours(keyframe.dense))
        voxels.add(cloud.moved(keyframe.map_from_dense), float(tf.scale_of(keyframe.map_from_dense)))


class Fusion:
    """Adds each keyframe once, and starts again when what it has added is no longer where the map has it."""

    def __init__(self, capacity: int) -> None:
        self._voxels, self._fused = Voxels(capacity), 0
        self._outline = np.empty((0, 3, 3))

    def cloud(self, snapshot: Snapshot, segment: int) -> Cloud:
        keyframes = with_depth(snapshot, segment)
        remnants = [remnant for remnant in snapshot.remnants if remnant.segment == segment]
        bodies = [r.similarity @ tf.scaling(r.range) for r in remnants] + [k.map_from_dense for k in keyframes]
        corners = snapshot.camera.rays(np.array([[0.0, 0], [1, 0], [1, 1]]) * snapshot.camera.size)
        outline = tf.apply(np.reshape(bodies, (-1, 1, 4, 4)), corners)
        if not self._fused or self._has_moved(outline):
            self._voxels, self._fused, self._outline = Voxels(self._voxels.capacity), 0, outline[: len(remnants)]
            for remnant, body in zip(remnants, bodies, strict=False):
                self._voxels.add(remnant.cloud.moved(remnant.similarity), float(tf.scale_of(body)))
        settled = max(len(keyframes) - DENSE.unsettled, self._fused)
        _add(self._voxels, snapshot.camera, keyframes, range(self._fused, settled))
        self._outline = np.concatenate([self._outline, outline[len(self._outline) : len(remnants) + settled]])
        self._fused, shown = settled, copy.deepcopy(self._voxels)
        _add(shown, snapshot.camera, keyframes, range(settled, len(keyframes)))
        return shown.cloud()

    def _has_moved(self, outline: np.ndarray) -> bool:
        """By more than a voxel, at three corners of any view: so a new focal length counts too."""
        fused = self._outline
        return len(outline) < len(fused) or np.abs(outline[: len(fused)] - fused).max() > self._voxels.size
