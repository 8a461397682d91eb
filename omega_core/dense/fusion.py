"""The fused cloud of one segment of the map."""

import copy
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from omega_core.dense.changes import recolouring
from omega_core.dense.config import DENSE
from omega_core.dense.views import DepthView, best_views, depth_views
from omega_core.dense.voxels import Voxels
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.cloud import Cloud
from omega_core.geometry.depth_views import compare_depth
from omega_core.map.depth import KeyframeDepth, colours
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot


def confirmed(camera: Pinhole, view: DepthView, views: Sequence[DepthView], vaguest: float = np.inf) -> np.ndarray:
    """A view's depth where another confirms it, and no more see through it than do, averaged with theirs.

    What has moved goes too: others see through it, or see another colour there. What no other view has in sight stays
    if its own error is small. Older views have no say in one that shows a change. `vaguest` is the largest
    expected error in map units.
    """
    since = view.dense.order if view.shows_change else -np.inf
    others = [other for other in views if other is not view and other.dense.order > since]
    chosen = best_views(view.pose, view.unit, np.array([each.pose for each in others]), DENSE.baseline, DENSE.witnesses)
    depth, weights = (image.copy() for image in _weighed(view.dense))
    needs_witness = (weights < DENSE.alone**-2) & bool(chosen)
    depth[(depth > DENSE.farthest) | (depth * view.unit > vaguest * np.sqrt(weights))] = np.nan
    confirming, against, gaps = np.zeros((3, *depth.shape), np.float32)
    for other in (others[index] for index in chosen):
        their_depth, their_weights = _weighed(other.dense)
        found = compare_depth(camera, depth, tf.invert(other.similarity) @ view.similarity, their_depth)
        near = found.agree(DENSE.agreement)
        same = near & (recolouring(colours(view.dense), found.sample(colours(other.dense)), near) < DENSE.recoloured)
        weight = same * found.sample(their_weights)
        needs_witness |= found.shared
        confirming += same
        against += found.gaps > DENSE.agreement
        weights += weight
        gaps += weight * cv2.patchNaNs(found.gaps, 0)
    kept = (confirming >= needs_witness) & (against <= confirming)
    return np.where(kept, depth * np.exp(gaps / weights), np.float32(np.nan))


@lru_cache(32)
def _weighed(dense: KeyframeDepth) -> tuple[np.ndarray, np.ndarray]:
    """Its depth and the inverse of its variance, in float32."""
    return dense.depth.astype(np.float32), 1 / dense.noise.astype(np.float32) ** 2


def add_keyframes(voxels: Voxels, snapshot: Snapshot, keyframes: Sequence[Keyframe]) -> None:
    """Some of one segment."""
    views, own = depth_views(snapshot.members(keyframes[0].segment)), {view.dense for view in depth_views(keyframes)}
    _add(voxels, snapshot, keyframes[0].segment, [view for view in views if view.dense in own], views)


def _add(
    voxels: Voxels, snapshot: Snapshot, segment: int, added: Sequence[DepthView], views: Sequence[DepthView]
) -> None:
    camera, vaguest = snapshot.camera, np.inf
    if snapshot.segments[segment].scale_source and added:
        vaguest = max(DENSE.vaguest[0], DENSE.vaguest[1] * float(np.median([view.unit for view in views])))
    for view in added:
        cloud = Cloud.from_depth(camera, confirmed(camera, view, views, vaguest), colours(view.dense))
        voxels.clear(camera, view)
        voxels.add(cloud.moved(view.similarity), view.unit, max(view.dense.depth.shape))


class Fusion:
    """Adds each view once, and starts again when what it has added is no longer where the map has it."""

    def __init__(self, capacity: int) -> None:
        self._voxels = Voxels(capacity)
        self._outlines: dict[KeyframeDepth | Cloud, np.ndarray] = {}
        """Of what has been added: three corners of each view in the map, so that a new focal length counts too."""
        self._newest = -np.inf
        self.voxel = 0.0
        """The size of the last cloud's."""

    def cloud(self, snapshot: Snapshot, segment: int) -> Cloud:
        views = depth_views(snapshot.members(segment))
        remnants = [remnant for remnant in snapshot.remnants if remnant.segment == segment]
        corners = snapshot.camera.rays(np.array([[0.0, 0], [1, 0], [1, 1]]) * snapshot.camera.size)
        outlines: dict[KeyframeDepth | Cloud, np.ndarray] = {
            **{each.cloud: tf.apply(each.similarity, each.range * corners) for each in remnants},
            **{view.dense: tf.apply(view.similarity, corners) for view in views},
        }
        lasting = [remnant.cloud for remnant in remnants] + [
            view.dense for view in views if view.dense.order <= self._newest and not view.shows_change
        ]
        if lasting != list(self._outlines) or any(self._has_moved(each, outlines[each]) for each in lasting):
            self._voxels, self._newest = Voxels(self._voxels.capacity), -np.inf
            self._outlines = {remnant.cloud: outlines[remnant.cloud] for remnant in remnants}
            for remnant in remnants:
                depth = remnant.range * float(tf.scale_of(remnant.similarity))
                self._voxels.add(remnant.cloud.moved(remnant.similarity), depth)
        new = [view for view in views if view.dense.order > self._newest]
        settled, unsettled = new[: -DENSE.unsettled], new[-DENSE.unsettled :]
        _add(self._voxels, snapshot, segment, settled, views)
        self._outlines |= {view.dense: outlines[view.dense] for view in settled if not view.shows_change}
        self._newest = settled[-1].dense.order if settled else self._newest
        shown = copy.deepcopy(self._voxels)
        _add(shown, snapshot, segment, unsettled, views)
        self.voxel = shown.size
        return shown.cloud()

    def _has_moved(self, added: KeyframeDepth | Cloud, outline: np.ndarray) -> bool:
        return bool(np.abs(outline - self._outlines[added]).max() > self._voxels.size)
