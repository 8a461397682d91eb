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
from omega_core.map.snapshot import Snapshot

CAMERA, FLAT = Pinhole(64, 48, 60.0, 60.0), np.ones((48, 64), np.float32)


def warm_up_sweep() -> None:
    view = sweep.StereoView(np.eye(4), np.zeros(6), partial(sweep.texture, FLAT))
    sweep.swept(Snapshot(CAMERA), view, [view], (FLAT, FLAT), (np.zeros((0, 3)), np.zeros(0)), 1, DENSE.sweep[:1])
    compare_depth(CAMERA, FLAT, np.eye(4), FLAT)


@cache
def warm_up_fusion() -> None:
    voxels, black = Voxels(FLAT.size), np.zeros((*FLAT.shape, 3), np.uint8)
    voxels.add(Cloud.from_depth(CAMERA, FLAT, black), 1.0)
    voxels.clear(CAMERA, DepthView(KeyframeDepth.of(np.eye(4), compressed(black), FLAT, FLAT, FLAT[0], 0), np.eye(4)))
    compare_depth(CAMERA, FLAT, np.eye(4), FLAT)
