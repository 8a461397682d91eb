"""Having inner loops compiled, or read from the cache, before anything has to wait for that."""

from functools import cache, partial

import numpy as np

from omega_core.dense import sweep
from omega_core.dense.config import DENSE
from omega_core.dense.views import DepthView
from omega_core.dense.voxels import Voxels
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.cloud import Cloud
from omega_core.geometry.depth_views import compare_depth
from omega_core.map.depth import KeyframeDepth, compressed
from omega_core.map.keyframe import Keyframe
from omega_core.map.landmarks import LANDMARK, Landmarks, sightings
from omega_core.map.snapshot import Segment, Snapshot
from omega_core.mapping import adjustment
from omega_core.tracking import pose

CAMERA, FLAT = Pinhole(64, 48, 60.0, 60.0), np.ones((48, 64), np.float32)


def warm_up() -> None:
    """All that a pose or a depth image needs."""
    _warm_up_fits()
    _warm_up_sweep()


def _warm_up_fits() -> None:
    """On two keyframes that are in one place, and see a wall."""
    pixels = np.mgrid[8:48:8, 8:48:8].reshape(2, -1).T.astype(np.float64)
    ids, table = np.arange(len(pixels)), np.zeros(len(pixels), LANDMARK)
    table["point"], seen = CAMERA.rays(pixels), sightings(ids, pixels, np.eye(2))
    keyframes = {number: Keyframe(number, number, np.eye(4), seen, 1.0, 0) for number in range(2)}
    snapshot = Snapshot(
        CAMERA, keyframes=keyframes, segments=(Segment(),), landmarks=Landmarks(ids, table, next_id=len(ids))
    )
    pose.fit(snapshot, seen, np.eye(4), (1,), np.zeros(6))
    adjustment.around(snapshot, keyframes[1])


def _warm_up_sweep() -> None:
    view = sweep.StereoView(np.eye(4), np.zeros(6), partial(sweep.texture, FLAT))
    sweep.swept(Snapshot(CAMERA), view, [view], (FLAT, FLAT), (np.zeros((0, 3)), np.zeros(0)), 1, DENSE.sweep[:1])
    compare_depth(CAMERA, FLAT, np.eye(4), FLAT)


@cache
def warm_up_fusion() -> None:
    voxels, black = Voxels(FLAT.size), np.zeros((*FLAT.shape, 3), np.uint8)
    voxels.add(Cloud.from_depth(CAMERA, FLAT, black), 1.0)
    voxels.clear(CAMERA, DepthView(KeyframeDepth.of(np.eye(4), compressed(black), FLAT, FLAT, FLAT[0], 0), np.eye(4)))
    compare_depth(CAMERA, FLAT, np.eye(4), FLAT)
