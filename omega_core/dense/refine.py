"""A frame's depth: the network's guess, bent to the landmarks, measured against other views, and withheld if unsure."""

from functools import partial

import cv2
import numpy as np

from omega_core.dense import ground, metres, sweep
from omega_core.dense.bend import fit_to_landmarks
from omega_core.dense.config import DENSE
from omega_core.geometry import transforms as tf
from omega_core.map.snapshot import Snapshot
from omega_core.network.prediction import Prediction
from omega_core.tracking.tracked import FrameDepth, TrackedFrame


def refine_depth(
    snapshot: Snapshot, frame: TrackedFrame, prediction: Prediction, valid: np.ndarray
) -> FrameDepth | None:
    """A placed frame's depth, or None if nothing says what its unit is."""
    assert prediction.depth is not None and frame.fit is not None
    (points, point_noise), zoom = landmarks_in_view(snapshot, frame), frame.zoom_in(snapshot)
    noise = guessed_noise(prediction)
    if len(points):
        depth = fit_to_landmarks(snapshot.camera, prediction.depth, points, point_noise)
    elif frame.depth_scale is not None:
        depth = prediction.depth * np.float32(frame.depth_scale * zoom)
    else:
        return None
    twist = frame.fit.twist * np.repeat([zoom, 1], 3)
    own = sweep.StereoView(frame.pose_in(snapshot), twist, partial(sweep.texture, frame.image.grey))
    members, middle = snapshot.members(frame.segment_in(snapshot)), float(np.median(depth[::4, ::4]))
    if others := sweep.sources(members, own.pose, middle, DENSE.sources) if len(points) else []:
        depth, noise = sweep.swept(
            snapshot, own, others, (depth, noise), (points, point_noise), frame.fit.residual, DENSE.sweep
        )
    noise = withheld(noise, prediction, valid)
    kept = published(depth, noise) if others else sure(depth, noise)
    return FrameDepth(frame.place_in(snapshot), depth / np.float32(zoom), kept, noise)


def with_metres(snapshot: Snapshot, frame: TrackedFrame, view: FrameDepth, hint: np.ndarray | None) -> FrameDepth:
    """With its floor, and corrected by that and by a hint. Scale is read off them first, or it would only agree."""
    segment, similarity = snapshot.segment_of(view.place), snapshot.similarity(view.place)
    metric, floor = bool(snapshot.segments[segment].scale_source), None
    if metric and (floor := frame.image.floor) is None and (seen := ground.seen_floor(snapshot, segment)):
        floor = seen.seen_from(tf.invert(tf.rigid_part(similarity)))
    floor = floor if floor and floor.height > 0 else None
    if floor is None and hint is None:
        return view
    depth, noise = view.everywhere_in(snapshot), view.noise
    if floor is not None:
        depth = metres.with_floor(snapshot.camera, depth, noise, floor)
    kept = view.sure
    if hint is not None:
        depth, noise = metres.with_hint(
            snapshot.camera, depth, noise, np.where(np.isfinite(noise), hint, np.nan), metric
        )
        kept = kept | (noise < view.noise)
    return FrameDepth(view.place, depth / np.float32(tf.scale_of(similarity)), kept, noise, floor)


def landmarks_in_view(snapshot: Snapshot, frame: TrackedFrame) -> tuple[np.ndarray, np.ndarray]:
    """The landmarks that placed a frame, in its camera, and the noise of their log depths."""
    assert frame.fit is not None
    return landmarks_in(snapshot, snapshot.landmarks.surviving(frame.fit.seen), frame.pose_in(snapshot))


def landmarks_in(snapshot: Snapshot, seen: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    landmarks = snapshot.landmarks[seen["id"]]
    points, axis = tf.apply(tf.invert(pose), landmarks["point"]), pose[:3, 2]
    ahead = points[:, 2] > 0
    return points[ahead], np.sqrt(np.abs(landmarks["covariance"][ahead] @ axis @ axis)) / points[ahead, 2]


def guessed_noise(prediction: Prediction) -> np.ndarray:
    assert prediction.confidence is not None
    return np.float32(DENSE.unit_confidence) / prediction.confidence


def confidence(depth: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
    """On the network's scale; zero where there is no depth."""
    return np.where(np.isfinite(depth), DENSE.unit_confidence / (np.inf if noise is None else noise), 0).astype("f4")


def withheld(noise: np.ndarray, prediction: Prediction, valid: np.ndarray) -> np.ndarray:
    """Infinite for the sky, and outside the valid part of the view."""
    return np.where(valid if prediction.sky is None else valid & ~prediction.sky, noise, np.float32(np.inf))


def sure(depth: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Where depth is worth keeping: where its expected error is small, and off flying edges."""
    jump = cv2.morphologyEx(np.log(depth), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return (noise < DENSE.noisiest) & (jump < DENSE.flying_edge * np.sqrt(256 / max(depth.shape)))


def published(depth: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Of what is `sure`, all but the least certain part."""
    kept = sure(depth, noise)
    sample = noise[::4, ::4][kept[::4, ::4]]
    return kept & (noise <= max(DENSE.good_enough, np.quantile(sample, 1 - DENSE.worst_share) if len(sample) else 0))
