"""Which frames of a run are wrong."""

import numpy as np

from omega_core import State
from omega_core.geometry import transforms as tf
from omega_core.geometry.pose_buffer import upward
from omega_core.offline.evaluation import Truth
from omega_core.result import Estimate

OF_DEPTH, OF_PATH = 0.05, 0.02
"""A position is wrong if it is off by more than these shares of the scene's depth and of the epoch's path together."""
TURN, TILT, SCALE = np.radians(5), np.radians(10), 1.25
KINDS = "PTUS"
"""A letter for each way to be wrong: position, turn, up and scale."""


def errors(estimates: list[Estimate], depths: np.ndarray, true_depths: np.ndarray, truth: Truth) -> np.ndarray:
    """(N, KINDS), as shares of what is allowed; NaN with no pose or no truth. `depths` are in the map's unit.

    Each epoch is aligned alone, by its `tracking` frames, and a scale is fitted only if it is not metric.
    """
    shares, up = np.full((len(estimates), len(KINDS)), np.nan), upward(truth.path)
    for epoch in {estimate.epoch for estimate in estimates}:
        rows = [
            i
            for i, e in enumerate(estimates)
            if e.epoch == epoch and e.pose is not None and truth.at(e.stamp) is not None
        ]
        if len(rows) < 2:
            continue
        own = [estimates[row] for row in rows]
        got, want = np.array([e.pose for e in own]), np.array([truth.at(e.stamp) for e in own])
        sound = np.array([e.state is State.TRACKING for e in own])
        sound |= not sound.any()
        left, _, right = np.linalg.svd((want[sound, :3, :3] @ got[sound, :3, :3].transpose(0, 2, 1)).sum(0))
        turned = tf.compose(left @ right, np.zeros(3)) @ got
        ours, theirs = (poses[:, :3, 3] - poses[sound, :3, 3].mean(0) for poses in (turned, want))
        fitted = np.linalg.norm(theirs[sound]) / (np.linalg.norm(ours[sound]) + 1e-9)
        misses = ours * (1 if own[0].metric else fitted) - theirs
        depth = np.nanmedian(true_depths if np.isfinite(true_depths).any() else depths[rows] * fitted)
        allowed = OF_DEPTH * depth + OF_PATH * np.linalg.norm(np.diff(theirs, axis=0), axis=1).sum()
        tilts = np.arccos((got[:, 2, :3] * (up @ want[:, :3, :3])).sum(1).clip(-1, 1))
        shares[rows] = np.column_stack(
            [
                np.linalg.norm(misses - np.median(misses[sound], axis=0), axis=1) / allowed,
                tf.angle(tf.invert(turned) @ want) / TURN,
                tilts / TILT * [e.up_source != "camera" for e in own],
                np.nan_to_num(np.abs(np.log(depths / true_depths))[rows]) / np.log(SCALE) * own[0].metric,
            ]
        )
    return shares
