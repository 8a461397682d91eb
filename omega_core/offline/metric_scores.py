"""Scores of a run's metres and of its up, with no scale fitted."""

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.pose_buffer import upward
from omega_core.offline import metrics
from omega_core.offline.evaluation import Truth
from omega_core.offline.run import Run
from omega_core.stamps import SECOND


def metric_scores(run: Run, truth: Truth) -> dict[str, float]:
    """Of the frames that went out as metric, in a finished run. The error of up is their median, in degrees."""
    entries = {entry.estimate.stamp: entry for entry in run.placed if entry.estimate.metric}
    stamps, live, want = truth.paired(
        {stamp: e.estimate.pose for stamp, e in entries.items() if e.estimate.pose is not None}
    )
    if len(stamps) < 3:
        return {}
    final, got = np.array([entries[stamp].final_pose for stamp in stamps]), live[:, :3, 3]
    misses = got @ tf.rigid_part(metrics.alignment(got, want[:, :3, 3]))[:3, :3].T - want[:, :3, 3]
    up = np.eye(3)[2] if (up := upward(truth.path)) is None else up
    cosines = np.einsum("ni,ni->n", live[:, 2, :3], up @ want[:, :3, :3])
    return {
        "metric_after": (stamps[0] - run.entries[0].estimate.stamp) / SECOND,
        "unscaled_error": metrics.rms(np.linalg.norm(misses - misses.mean(0), axis=1)),
        "final_scale_error": 1 / metrics.aligned_errors(final, want)[1] - 1,
        "up_error": float(np.degrees(np.median(np.arccos(cosines.clip(-1, 1))))),
    }
