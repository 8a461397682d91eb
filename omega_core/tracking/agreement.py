"""Whether the camera moves as the wheels and the gyro say. Neither side is taken to be the right one."""

from collections import deque
from typing import NamedTuple

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.map.keyframe import Anchored
from omega_core.map.snapshot import Snapshot
from omega_core.stamps import SECOND
from omega_core.tracking.config import TRACKING
from omega_core.tracking.sensors import Sensors
from omega_core.tracking.tracked import TrackedFrame


def turns_agree(seen: np.ndarray, felt: np.ndarray, slack: np.ndarray, same_axes: bool) -> np.ndarray:
    """Of steps (N, 3 or 4, 3 or 4). `slack` is in radians. With other axes, only the angles can be compared."""
    angles = tf.angle(seen), tf.angle(felt)
    if felt.shape[-1] == 4:  # wheels, whose heading drifts
        slack = slack + np.polyval(TRACKING.heading_drift[::-1], np.sqrt(tf.length(felt)))
    miss = tf.angle(seen[:, :3, :3] @ felt[:, :3, :3].transpose(0, 2, 1)) if same_axes else abs(angles[0] - angles[1])
    return miss < TRACKING.turn_miss[0] + TRACKING.turn_miss[1] * np.maximum(*angles) + slack


def shifts_agree(
    seen: np.ndarray, felt: np.ndarray, depth: np.ndarray | float, slack: np.ndarray, same_axes: bool
) -> np.ndarray:
    """Of translations (N, 3) in front of a scene this deep, all in metres."""
    lengths, (least, of_depth, of_length) = np.linalg.norm([seen, felt], axis=2), TRACKING.shift_miss
    miss = np.linalg.norm(seen - felt, axis=1) if same_axes else abs(lengths[0] - lengths[1])
    return miss < least + of_depth * depth + of_length * lengths.max(0) + slack


class Mark(NamedTuple):
    stamp: int
    place: Anchored
    gyro: np.ndarray
    """The gyro's rotations since the first mark, chained."""


class Agreement:
    """Compares the last moments of the path with each sensor's, a few times a second."""

    def __init__(self, sensors: Sensors) -> None:
        self._sensors, self._marks = sensors, deque[Mark](maxlen=TRACKING.agreement_marks)
        self._segment, self._reason, self._began, self._until = -1, "", 0, 0
        self._weak_at: int | None = None
        """The stamp of the last frame that the images themselves left in doubt."""
        self._unbroken = 0
        """The stamp since which the gyro has had no gap."""

    def broke_the_path(self, stamp: int) -> bool:
        """True once, at the end of a disagreement during which the images were weak, and so probably wrong."""
        if stamp < self._until or not self._reason:
            return False
        self._reason = ""
        return self._weak_at is not None and self._weak_at > self._began - TRACKING.agreement_again * SECOND

    def disagreement(self, frame: TrackedFrame, snapshot: Snapshot) -> str:
        """For each placed frame in turn. Empty once they have agreed again for a while."""
        stamp, marks = frame.image.stamp, self._marks
        self._weak_at = stamp if frame.degraded_reason or frame.fit is None else self._weak_at
        if frame.place is None or frame.fit is None or not self._sensors.feel_motion:
            return ""
        if (segment := frame.segment_in(snapshot)) != self._segment:
            self._segment = segment
            marks.clear()
        if not marks or (stamp - marks[-1].stamp >= TRACKING.agreement_interval * SECOND and not frame.image.repeats):
            turn = self._sensors.turn(marks[-1].stamp, stamp, snapshot.trust) if marks else None
            marks.append(Mark(stamp, frame.place_in(snapshot), np.eye(3) if turn is None else marks[-1].gyro @ turn))
            depth = frame.fit.scene_depth * frame.zoom_in(snapshot)
            if reason := self._by_gyro(snapshot, turn is not None) or self._by_wheels(snapshot, depth):
                self._began = self._began if self._reason else stamp
                self._reason, self._until = reason, stamp + round(TRACKING.agreement_again * SECOND)
                self._marks = deque([marks[-1]], marks.maxlen)
        return self._reason if stamp < self._until else ""

    def _by_gyro(self, snapshot: Snapshot, turned: bool) -> str:
        if not turned:
            self._unbroken = self._marks[-1].stamp
            return ""
        marks = _spaced([mark for mark in self._marks if mark.stamp >= self._unbroken])
        seen, felt = _steps(marks, snapshot), np.array([mark.gyro.T @ marks[-1].gyro for mark in marks[:-1]])
        slack = TRACKING.gyro_drift * np.array([marks[-1].stamp - mark.stamp for mark in marks[:-1]]) / SECOND
        if (agree := turns_agree(seen, felt, slack, same_axes=True)).all():
            return ""
        return f"the images and the IMU disagree: {_turns(seen[agree.argmin()], felt[agree.argmin()])}"

    def _by_wheels(self, snapshot: Snapshot, depth: float) -> str:
        """Up to the newest mark that odometry has reached, since it may be late."""
        odometry, axes = self._sensors.odometry, bool(snapshot.trust.odometry_axes)
        reached = (newest := odometry.newest()) and [mark for mark in self._marks if mark.stamp <= newest[0]]
        known = [(mark, found) for mark in _spaced(reached or []) if (found := odometry.roughly(mark.stamp))]
        if len(known) < 2:
            return ""
        poses, slack = (np.array([found[column] for _, found in known]) for column in (0, 1))
        seen, felt = _steps([mark for mark, _ in known], snapshot), tf.invert(poses[:-1]) @ poses[-1]
        slack = slack[:-1] + slack[-1]
        if not (agree := turns_agree(seen, felt, slack, axes)).all():
            return f"the images and odometry disagree: {_turns(seen[agree.argmin()], felt[agree.argmin()])}"
        if not snapshot.trust.believes("odom"):
            return ""
        if not snapshot.segments[self._segment].scale_source:
            return _unseen_travel(tf.length(seen) / depth, tf.length(felt))
        if (agree := shifts_agree(seen[:, :3, 3], felt[:, :3, 3], depth, slack, axes)).all():
            return ""
        seen, felt = seen[agree.argmin()], felt[agree.argmin()]
        apart = np.linalg.norm((seen - felt)[:3, 3])
        moves = f"{tf.length(seen):.2f} m against {tf.length(felt):.2f} m, ending {apart:.2f} m apart"
        return f"the images and odometry disagree: they moved {moves}"


def _unseen_travel(depths: np.ndarray, metres: np.ndarray) -> str:
    """With no scale yet, shifts disagree only if no scene is deep enough to make these so many metres."""
    least, deepest = TRACKING.unseen_travel
    unseen = metres[metres > least + deepest * depths]
    return f"the images and odometry disagree: they hardly moved in {unseen.max():.2f} m" if len(unseen) else ""


def _spaced(marks: list[Mark]) -> list[Mark]:
    """The newest and a few before it: a jump shows over a short time, and a slow drag only over a long one."""
    return [marks[index] for index in sorted({max(len(marks) - 1 - back, 0) for back in (0, 3, 8, 20) if marks})]


def _steps(marks: list[Mark], snapshot: Snapshot) -> np.ndarray:
    poses = tf.rigid_part(np.array([snapshot.similarity(mark.place) for mark in marks]))
    return tf.invert(poses[:-1]) @ poses[-1]


def _turns(seen: np.ndarray, felt: np.ndarray) -> str:
    angles = np.degrees([tf.angle(seen), tf.angle(felt), tf.angle(seen[:3, :3] @ felt[:3, :3].T)])
    return "they turned {:.0f}° against {:.0f}°, ending {:.0f}° apart".format(*angles)
