"""From one clip to labels, or to the reason why it is rejected."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from omega_core.dense import fusion
from omega_core.dense.bend import fit_to_landmarks
from omega_core.dense.views import depth_views
from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.depth_views import compare_depth
from omega_core.io.atomic import replacing
from omega_core.io.folders import write_tum
from omega_core.map.keyframe import Keyframe
from omega_core.offline.run import Run
from omega_core.reconstructor import Reconstructor
from training.labelling import LABELS_FILE
from training.labelling.adjust import Adjusted, adjust

LEAST_PLACED = 0.995
VIEW_DEGREES = (30, 120)
MOST_DISTORTION = 0.1
LEAST_DEPTH = 0.05
LEAST_POINTS = 20
FEWEST_KEYFRAMES = 6
AGREEMENT, WITNESSES = 0.03, 2
"""Depth is kept where this many other keyframes agree with it to within this share."""
MEDIAN_DEPTH = 2.0


def label(frames: Iterable[Frame], reconstructor: Reconstructor, out: Path) -> dict[str, object]:
    """Write a TUM-layout folder with `labels.json`, and return what that holds. A rejection is an `OmegaError`."""
    run = Run(reconstructor)
    for _ in run.play(frames):
        pass
    pieces = run.finish()
    placed = len(run.placed) / max(len(run.entries), 1)
    _require(
        placed >= LEAST_PLACED and len(pieces) == 1,
        f"{placed:.1%} of its frames were placed, in {len(pieces)} piece(s)",
    )
    view = pieces[0].rectified.camera
    keyframes = [keyframe for keyframe in pieces[0].rectified.members(pieces[0].segment) if keyframe.dense]
    _require(len(keyframes) >= FEWEST_KEYFRAMES, "the camera hardly moves")
    adjusted = adjust(pieces[0], calibrated=run.entries[-1].estimate.intrinsics == "calibrated")
    camera = Pinhole(*view.size, adjusted.lens.fx, adjusted.lens.fy)
    degrees = np.degrees(2 * np.arctan(max(view.size) / 2 / camera.fx))
    distortion = abs(adjusted.lens.distortion[0])
    _require(VIEW_DEGREES[0] <= degrees <= VIEW_DEGREES[1], f"its field of view comes out at {degrees:.0f}°")
    _require(distortion <= MOST_DISTORTION, f"its distortion comes out at {distortion:.2f}: give a calibration")
    depths = _checked_depths(view, camera, keyframes, adjusted)
    kept = float(np.mean([np.isfinite(depth).mean() for depth in depths]))
    _require(kept >= LEAST_DEPTH, f"only {kept:.1%} of its depth is confirmed by parallax and other views")
    facts = {
        "labels": "model-labelled",
        "model": Path(reconstructor.settings.model).name,
        "licence": reconstructor.network.config.licence,
    }
    summary = facts | {
        "unit": "arbitrary",
        "keyframes": len(keyframes),
        "depth_kept": kept,
        "reprojection_error": adjusted.error,
    }
    unit = MEDIAN_DEPTH / float(np.nanmedian(depths))
    stamps = [keyframe.stamp for keyframe in keyframes]
    jpegs = [keyframe.dense.jpeg for keyframe in keyframes if keyframe.dense]
    poses = (tf.rigid_part(tf.scaling(unit) @ pose) for pose in adjusted.poses)
    with replacing(out) as scratch:
        write_tum(scratch, adjusted.lens, stamps, jpegs, [unit * d for d in depths], poses)
        (scratch / LABELS_FILE).write_text(json.dumps(summary, indent=1))
    return summary


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise OmegaError(f"rejected: {otherwise}")


def _checked_depths(view: Pinhole, camera: Pinhole, keyframes: list[Keyframe], adjusted: Adjusted) -> list[np.ndarray]:
    """Each keyframe's depth without what moves, bent to the adjusted points, and kept where other views agree."""
    views, fitted = {each.dense: each for each in depth_views(keyframes) if not each.shows_change}, []
    for keyframe, points in zip(keyframes, adjusted.points, strict=True):
        assert keyframe.dense is not None
        depth = fusion.confirmed(view, views[keyframe.dense], list(views.values()))
        points = points[np.isfinite(camera.sample(depth, camera.project(points))) & (points[:, 2] > 0)]
        bent = (
            fit_to_landmarks(camera, np.nan_to_num(depth, nan=1), points, np.zeros(len(points)))
            if len(points) >= LEAST_POINTS
            else np.nan
        )
        fitted.append(np.where(np.isfinite(depth), bent, np.float32(np.nan)))
    checked = []
    for index, depth in enumerate(fitted):
        votes = np.zeros(depth.shape)
        for other in {*range(max(index - 3, 0), min(index + 4, len(fitted)))} - {index}:
            other_from_own = tf.invert(adjusted.poses[other]) @ adjusted.poses[index]
            votes += compare_depth(camera, depth, other_from_own, fitted[other]).agree(AGREEMENT)
        checked.append(np.where(votes >= WITNESSES, depth, np.nan))
    return checked
