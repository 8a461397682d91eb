"""Storing depth against keyframes."""

from dataclasses import replace

import cv2
import numpy as np

from omega_core.dense import changes, refine, remeasure
from omega_core.dense.config import DENSE
from omega_core.map.depth import KeyframeDepth, compressed, signature
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot
from omega_core.mapping import edits
from omega_core.tracking.tracked import FrameDepth, TrackedFrame


def with_depth(
    snapshot: Snapshot, keyframe: Keyframe, frame: TrackedFrame, depth: FrameDepth, appearance: np.ndarray
) -> Snapshot:
    dense = _stored(snapshot, keyframe, frame, depth, signature(appearance))
    return edits.with_keyframes(snapshot, [replace(keyframe, dense=dense)])


def with_changes(snapshot: Snapshot, frame: TrackedFrame, depth: FrameDepth) -> Snapshot:
    """Where the camera has been before it makes no keyframes, so a view is kept if something has come or gone."""
    keyframe = snapshot.keyframes.get(depth.place.keyframe)
    if keyframe is None or keyframe.dense is None or frame.degraded_reason:
        return snapshot
    known = keyframe.later or keyframe.dense
    known_from_frame = np.linalg.solve(known.local, depth.place.local)
    if not changes.has_changed(snapshot.camera, frame.image.rgb, depth, known, known_from_frame):
        return snapshot
    later = _stored(snapshot, keyframe, frame, depth, keyframe.dense.signature)
    return edits.with_keyframes(snapshot, [replace(keyframe, later=later)])


def remeasured(snapshot: Snapshot) -> Snapshot:
    """Of a recording that is over."""
    known = [keyframe for keyframe in snapshot.keyframes.values() if keyframe.dense and not keyframe.frozen]
    again = (replace(k, dense=remeasure.remeasured(snapshot, k, DENSE.final_pixels / len(known))) for k in known)
    return edits.with_keyframes(snapshot, again)


def _stored(
    snapshot: Snapshot, keyframe: Keyframe, frame: TrackedFrame, depth: FrameDepth, looks: np.ndarray
) -> KeyframeDepth:
    share = 1 / max(1, round(max(depth.depth.shape) / DENSE.depth_width))
    small, noise = (
        cv2.resize(image, None, fx=share, fy=share, interpolation=cv2.INTER_AREA)
        for image in (np.where(refine.sure(depth.depth, depth.noise), depth.depth, np.float32(np.nan)), depth.noise)
    )
    local = keyframe.hold(snapshot.similarity(depth.place)).local
    return KeyframeDepth.of(local, compressed(frame.image.rgb), small, noise, looks, frame.image.id)
