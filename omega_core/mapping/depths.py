"""Storing depth against keyframes."""

from dataclasses import replace

import cv2
import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.map.depth import KeyframeDepth, compressed, signature
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot
from omega_core.mapping import edits
from omega_core.mapping.config import MAPPING
from omega_core.tracking.tracked import FrameDepth, TrackedFrame


def with_depth(
    snapshot: Snapshot, keyframe: Keyframe, frame: TrackedFrame, depth: FrameDepth, appearance: np.ndarray
) -> Snapshot:
    stride = max(1, round(max(depth.depth.shape) / MAPPING.depth_width))
    small = cv2.resize(depth.sure_in(snapshot), None, fx=1 / stride, fy=1 / stride, interpolation=cv2.INTER_AREA)
    unit = float(np.median(small[np.isfinite(small)])) if np.isfinite(small).any() else keyframe.scene_depth
    local = keyframe.hold(snapshot.pose(depth.place) @ tf.scaling(unit)).local
    dense = KeyframeDepth(
        local, compressed(frame.image.rgb), np.minimum(small / unit, 1e4).astype(np.float16), signature(appearance)
    )
    return edits.with_keyframes(snapshot, [replace(keyframe, dense=dense)])


def with_changes(snapshot: Snapshot, frame: TrackedFrame, depth: FrameDepth) -> Snapshot:
    return snapshot


def remeasured(snapshot: Snapshot) -> Snapshot:
    return snapshot
