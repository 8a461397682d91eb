"""Having the mapper's inner loops compiled, or read from the cache, before a frame has to wait for that."""

from functools import partial

import numpy as np

from omega_core.dense import sweep
from omega_core.dense.config import DENSE
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.depth_views import compare_depth
from omega_core.map.snapshot import Snapshot


def warm_up() -> None:
    camera, flat = Pinhole(64, 48, 60.0, 60.0), np.ones((48, 64), np.float32)
    view = sweep.StereoView(np.eye(4), np.zeros(6), partial(sweep.texture, flat))
    sweep.swept(Snapshot(camera), view, [view], (flat, flat), (np.zeros((0, 3)), np.zeros(0)), 1, DENSE.sweep[:1])
    compare_depth(camera, flat, np.eye(4), flat)
