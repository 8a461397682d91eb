"""Switching a segment to metres once its scale is known, and holding it there as the visual scale drifts."""

from dataclasses import replace

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.pose_buffer import PoseBuffer
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Segment, Snapshot
from omega_core.mapping import edits, pose_graph
from omega_core.mapping.config import MAPPING
from omega_core.mapping.readings import from_floor, from_hint, has_travelled, readings, up_from_odometry
from omega_core.tracking.tracked import FrameDepth, TrackedFrame


class MetricScale:
    def __init__(self, camera_height: float) -> None:
        self._camera_height, self._depth_source = camera_height, ""
        self._mounted, self._since_correction = False, 0

    def could_measure(self, keyframe: Keyframe, frame: TrackedFrame, hinted: bool) -> bool:
        return bool(np.isnan(keyframe.log_metres) and (hinted or self._camera_height or frame.image.floor))

    def measured(
        self, snapshot: Snapshot, keyframe: Keyframe, frame: TrackedFrame, view: FrameDepth, hint: np.ndarray | None
    ) -> Snapshot:
        """With the scale read at a keyframe, if the depth of a frame near it shows that for the first time."""
        if not self.could_measure(keyframe, frame, hint is not None):
            return snapshot
        depth, floor = view.sure_in(snapshot), frame.image.floor
        if hint is not None and (factor := from_hint(depth, hint)):
            self._depth_source = "depth_hint"
        elif found := from_floor(snapshot.camera, depth, floor, self._camera_height):
            self._depth_source, (factor, floor) = "camera_height", found
        else:
            return snapshot
        keyframe_from_frame = tf.rigid_part(tf.scaling(factor) @ tf.invert(keyframe.pose) @ snapshot.pose(view.place))
        floor = keyframe.floor or (floor and floor.seen_from(keyframe_from_frame))
        read = replace(keyframe, log_metres=float(np.log(factor * keyframe.zoom)), floor=floor)
        self._mounted = frame.image.floor is not None
        return edits.with_keyframes(snapshot, [read])

    def updated(self, snapshot: Snapshot, segment: int, odometry: PoseBuffer) -> Snapshot:
        """Having acted on the newest readings."""
        unread = (k for k in snapshot.members(segment)[-MAPPING.polled :] if k.odometry is None and not k.frozen)
        if late := [replace(k, odometry=pose) for k in unread if (pose := odometry.at(k.stamp)) is not None]:
            snapshot = edits.with_keyframes(snapshot, late)
        members, metric = snapshot.members(segment), bool(snapshot.segments[segment].scale_source)
        recent = members[-MAPPING.polled :]
        found = readings(members, len(members) - len(recent))
        if found is None or (recent[0].frozen and not metric):
            return snapshot
        log_factor, noise = found.agreed()
        if not metric:
            from_depth = any(np.isfinite(keyframe.log_metres) for keyframe in recent)
            sure = noise < MAPPING.sure_scale and (from_depth or len(found.keyframes) >= 2)
            source = self._depth_source if from_depth else "odom"
            return self._switched(snapshot, segment, log_factor, source) if sure else snapshot
        if snapshot.segments[segment].scale_source == "camera_height" and has_travelled(recent):
            snapshot = _described(snapshot, segment, replace(snapshot.segments[segment], scale_source="odom"))
        self._since_correction += 1
        due = self._since_correction >= max(3, len(members) // 50)  # a correction costs more as the map grows
        return (
            self.corrected(snapshot, segment) if due and abs(log_factor) > max(MAPPING.scale_drift, noise) else snapshot
        )

    def corrected(self, snapshot: Snapshot, segment: int) -> Snapshot:
        self._since_correction = 0
        found = readings(snapshot.members(segment)) if snapshot.segments[segment].scale_source else None
        return pose_graph.relaxed(snapshot, segment, scales=found) if found else snapshot

    def _switched(self, snapshot: Snapshot, segment: int, log_factor: float, source: str) -> Snapshot:
        """In metres and level; with the floor at zero if its height is known."""
        members = snapshot.members(segment)
        up_source, new_from_old = snapshot.segments[segment].up_source, tf.scaling(np.exp(log_factor))
        over_floor = next((keyframe for keyframe in reversed(members) if keyframe.floor), None)
        if (up := up_from_odometry(members[-MAPPING.polled :])) is not None:
            up_source, new_from_old = "mount", tf.levelling(up) @ new_from_old
        elif over_floor and over_floor.floor:
            up_source = "mount" if self._mounted else "floor"
            new_from_old = tf.levelling(over_floor.pose[:3, :3] @ over_floor.floor.up) @ new_from_old
        if over_floor and over_floor.floor:
            new_from_old[2, 3] += over_floor.floor.height - (new_from_old @ over_floor.pose)[2, 3]
        if (carried_on := _by_odometry(snapshot, members[-1])) is not None:
            new_from_old = tf.planar(carried_on, new_from_old @ members[-1].pose) @ new_from_old
        about = Segment(source, up_source, new_from_old)
        return _described(edits.moved(snapshot, members, new_from_old), segment, about)


def _described(snapshot: Snapshot, segment: int, about: Segment) -> Snapshot:
    return replace(snapshot, segments=(*snapshot.segments[:segment], about, *snapshot.segments[segment + 1 :]))


def _by_odometry(snapshot: Snapshot, keyframe: Keyframe) -> np.ndarray | None:
    """Where the wheels put a keyframe in the last metric segment, so that a robot's goals outlast a loss."""
    for old in reversed(snapshot.keyframes.values()) if keyframe.odometry is not None else ():
        if old.odometry is not None and snapshot.segments[old.segment].scale_source:
            return old.pose @ tf.invert(old.odometry) @ keyframe.odometry
    return None
