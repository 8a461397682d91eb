"""Switching a segment to metres once its scale is known, and holding it there and level as the images drift."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Segment, Snapshot
from omega_core.mapping import edits, pose_graph, wheels
from omega_core.mapping.config import MAPPING
from omega_core.mapping.imu_fit import ImuFit
from omega_core.mapping.readings import Readings, from_depth, from_floor, from_hint, hint_fault
from omega_core.mapping.vote import AS_IT_IS, Opinion, vote
from omega_core.stamps import SECOND
from omega_core.tracking.tracked import FrameDepth, TrackedFrame

SENSED_UP = ("mount", "imu")


class MetricScale:
    def __init__(self, camera_height: float) -> None:
        self._camera_height, self._mounted, self._since_correction = camera_height, False, 0
        self._confirmed: set[int] = set()
        """The segments on whose scale two sources have agreed."""
        self._upheld: dict[tuple[int, str], int] = {}
        """The last stamp at which a source had long agreed with a segment's scale."""

    def unread(self, keyframe: Keyframe, frame: TrackedFrame, hinted: bool) -> list[str]:
        """The sources that a frame's depth could be read against, and that its keyframe has no reading from."""
        offered = {"depth_hint": hinted, "camera_height": self._camera_height or frame.image.floor}
        return [source for source in offered if offered[source] and source not in keyframe.log_metres]

    def measured(
        self, snapshot: Snapshot, keyframe: Keyframe, frame: TrackedFrame, view: FrameDepth, hint: np.ndarray | None
    ) -> Snapshot:
        """With the scale read at a keyframe, if the depth of a frame near it shows that for the first time."""
        if not (unread := self.unread(keyframe, frame, hint is not None and not hint_fault(hint))):
            return snapshot
        depth, floor, factors = view.sure_in(snapshot), frame.image.floor, {}
        if "camera_height" in unread and (found := from_floor(snapshot.camera, depth, floor, self._camera_height)):
            factors["camera_height"], floor = found
        if "depth_hint" in unread and hint is not None and (factor := from_hint(depth, hint)):
            factors["depth_hint"] = factor
        if not factors:
            return snapshot
        metres = tf.scaling(factors.get("camera_height") or factors["depth_hint"])
        keyframe_from_frame = tf.rigid_part(metres @ tf.invert(keyframe.pose) @ snapshot.pose(view.place))
        floor = keyframe.floor or (floor and floor.seen_from(keyframe_from_frame))
        logs = keyframe.log_metres | {name: float(np.log(factor * keyframe.zoom)) for name, factor in factors.items()}
        self._mounted = frame.image.floor is not None
        return edits.with_keyframes(snapshot, [replace(keyframe, log_metres=logs, floor=floor)])

    def updated(self, snapshot: Snapshot, segment: int, imu: ImuFit | None, z_is_up: bool) -> Snapshot:
        """Having acted on the newest readings. `z_is_up` says that odometry knows which way up is."""
        members, about = snapshot.members(segment), snapshot.segments[segment]
        recent, loaded = members[-MAPPING.polled :], segment in snapshot.loaded
        if not (opinions := _opinions(snapshot, recent, imu)) or (loaded and not about.scale_source):
            return snapshot
        verdict = vote(opinions, bool(about.scale_source) and (loaded or segment in self._confirmed))
        if verdict.seconded and opinions[verdict.winner].agrees(AS_IT_IS):
            self._confirmed.add(segment)
        if verdict.losers or snapshot.trust.disbelieved & opinions.keys():
            trust = replace(snapshot.trust, disbelieved=verdict.losers, disagreement=verdict.disagreement)
            snapshot = replace(snapshot, trust=replace(trust, outvoted=verdict.seconded))
        opinion, (up_source, up) = opinions[verdict.winner], self._up(snapshot, members, imu, z_is_up)
        many = opinion.readings >= MAPPING.lasting
        yields = about.scale_source in ("", "camera_height", *verdict.losers)
        if not opinion.agrees(AS_IT_IS) or not about.scale_source:
            since = members[-1].stamp - self._upheld.get((segment, verdict.winner), -np.inf)
            lasting = many and since > MAPPING.longest_slip * SECOND and verdict.winner != "camera_height"
            due = not loaded and (lasting or (yields and verdict.winner != about.scale_source))
            return _switched(snapshot, segment, opinion.log_factor, verdict.winner, up_source, up) if due else snapshot
        if many:
            self._upheld[segment, verdict.winner] = members[-1].stamp
        source = verdict.winner if yields else about.scale_source
        if up_source in SENSED_UP and about.up_source not in SENSED_UP and not loaded:
            return _switched(snapshot, segment, opinion.log_factor, source, up_source, up)
        snapshot = edits.with_segment(snapshot, segment, replace(about, scale_source=source))
        self._since_correction += 1
        due = self._since_correction > len(members) // 50  # a correction costs more as the map grows
        drifted = abs(opinion.log_factor) > opinion.noise / 2
        leans = up_source in SENSED_UP and up[2] < np.cos(MAPPING.lean)
        return self.corrected(snapshot, segment, imu) if due and (drifted or leans) else snapshot

    def corrected(self, snapshot: Snapshot, segment: int, imu: ImuFit | None) -> Snapshot:
        self._since_correction = 0
        found = believed(snapshot, segment, imu)
        return pose_graph.relaxed(snapshot, segment, None, found, _ups(snapshot, segment)) if found else snapshot

    def _up(
        self, snapshot: Snapshot, members: Sequence[Keyframe], imu: ImuFit | None, z_is_up: bool
    ) -> tuple[str, np.ndarray]:
        """The best source, and up in the map by it."""
        about, level = snapshot.segments[members[-1].segment], np.eye(3)[2]
        source = about.up_source
        guessed = source == "imu" and not about.scale_source  # from its mean at the start, which any fit betters
        if imu and imu.noise < MAPPING.clear_scale and (guessed or imu.up_noise < MAPPING.sure_up):
            return "imu", imu.up
        rolling = snapshot.trust.odometry_axes and z_is_up
        if rolling and (up := wheels.up_in_map(members)) is not None:
            return "mount", up
        for keyframe in reversed(members):
            if keyframe.floor and (self._mounted or source not in SENSED_UP):
                return "mount" if self._mounted else "floor", keyframe.pose[:3, :3] @ keyframe.floor.up
        return source, level


def hint_miss(snapshot: Snapshot, view: FrameDepth, hint: np.ndarray) -> str:
    """Why one hint is not to be taken for metres; empty if it is."""
    if fault := hint_fault(hint):
        return fault
    factor = from_hint(view.sure_in(snapshot), hint)
    if factor and snapshot.segments[snapshot.segment_of(view.place)].scale_source:
        return f"the depth hint is {factor:.2g} times the map's depth" * bool(abs(np.log(factor)) > MAPPING.hint_miss)
    return ""


def believed(snapshot: Snapshot, segment: int, imu: ImuFit | None = None) -> Readings | None:
    """The readings along a metric segment, without what slipped or was outvoted."""
    members, trust = snapshot.members(segment), snapshot.trust
    if not snapshot.segments[segment].scale_source:
        return None
    found = {
        "odom": wheels.readings(members, bool(trust.odometry_axes), 0.0),
        "imu": _spread(imu) if imu and imu.noise < MAPPING.clear_scale else None,
        "depth_hint": _near(from_depth(members, "depth_hint")),
    }
    sensed = Readings.joined(readings for source, readings in found.items() if trust.believes(source))
    return sensed or _near(from_depth(members, "camera_height"))


def _near(readings: Readings | None) -> Readings | None:
    if readings is None or not (kept := np.abs(readings.log_factors) < MAPPING.hint_miss).any():
        return None
    return Readings(*(column[kept] for column in readings))


def _spread(imu: ImuFit) -> Readings:
    count = len(imu.keyframes)
    return Readings(imu.keyframes, np.full(count, imu.log_factor), np.full(count, imu.noise * np.sqrt(count)))


def _opinions(snapshot: Snapshot, recent: Sequence[Keyframe], imu: ImuFit | None) -> dict[str, Opinion]:
    """Of the sources that are sure. One step of the wheels is not: it may have slipped."""
    found = {source: from_depth(recent, source) for source in ("depth_hint", "camera_height")}
    rolled = wheels.readings(recent, bool(axes := snapshot.trust.odometry_axes))
    found |= {
        "odom": rolled if rolled and len(rolled.keyframes) >= 2 and axes is not None else None,
        "imu": imu and _spread(imu),
    }
    opinions = {name: Opinion(*each.agreed(), len(each.keyframes)) for name, each in found.items() if each}
    sure = {name: opinion for name, opinion in opinions.items() if opinion.noise < MAPPING.sure_scale}
    if not sure and "odom" in opinions and len(recent) == MAPPING.polled:  # the scale may be drifting across them
        return _opinions(snapshot, recent[len(recent) // 2 :], imu)
    return sure


def _ups(snapshot: Snapshot, segment: int) -> dict[int, np.ndarray]:
    """Up in each keyframe's axes, where a sensor gives it."""
    source, ups = snapshot.segments[segment].up_source, {}
    members = snapshot.members(segment) if source in SENSED_UP else []
    level = set(wheels.level(members) if source == "mount" and snapshot.trust.odometry_axes else ())
    for keyframe in members:
        if keyframe.inertial and keyframe.inertial.up is not None:
            ups[keyframe.id] = keyframe.inertial.up
        elif keyframe.odometry is not None and keyframe in level:
            ups[keyframe.id] = keyframe.odometry[2, :3]
        elif source == "mount" and keyframe.floor:
            ups[keyframe.id] = keyframe.floor.up
    return ups


def _switched(
    snapshot: Snapshot, segment: int, log_factor: float, source: str, up_source: str, up: np.ndarray
) -> Snapshot:
    """In metres and level; with the floor at zero if its height is known."""
    members, new_from_old = snapshot.members(segment), tf.levelling(up) @ tf.scaling(np.exp(log_factor))
    over_floor = next((keyframe for keyframe in reversed(members) if keyframe.floor), None)
    if over_floor and over_floor.floor:
        new_from_old[2, 3] += over_floor.floor.height - (new_from_old @ over_floor.pose)[2, 3]
    if (carried_on := _by_odometry(snapshot, members[-1])) is not None:
        new_from_old = tf.planar(carried_on, new_from_old @ members[-1].pose) @ new_from_old
    about = Segment(source, up_source, (*snapshot.segments[segment].switches, new_from_old))
    return edits.with_segment(edits.moved(snapshot, members, new_from_old), segment, about)


def _by_odometry(snapshot: Snapshot, keyframe: Keyframe) -> np.ndarray | None:
    """Where the wheels put a keyframe in the last metric segment, so that a robot's goals outlast a loss."""
    for old in reversed(snapshot.keyframes.values()) if keyframe.odometry is not None else ():
        if old.odometry is not None and old.segment != keyframe.segment and snapshot.segments[old.segment].scale_source:
            return old.pose @ tf.invert(old.odometry) @ keyframe.odometry
    return None
