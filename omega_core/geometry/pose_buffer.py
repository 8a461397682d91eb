"""Stamped poses, interpolated by stamp."""

import bisect
import threading
from collections import deque

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.stamps import SECOND, nanoseconds

LONGEST_GAP, SPARSEST = SECOND // 2, 2 * SECOND
ROLL = 0.3
"""Sine of the angle by which an upright picture typically leans, at most."""
SMOOTH = 0.12
"""Seconds over which motion is as good as steady."""
LEAST_CHANGE = 0.03
"""Metres or radians per second by which the speed may have changed unseen in a longer gap."""


def upward(poses: np.ndarray) -> np.ndarray | None:
    """The axis that is up for a camera's poses (N, 4, 4): z, unless its pictures are upright by y. None if by both."""
    level = np.sqrt((poses[:, :3, 0] ** 2).mean(0)) < ROLL
    top, ahead = -poses[:, :3, 1].mean(0), poses[:, :3, 2].mean(0)
    if not level[1] or abs(top[1]) < max(0.5, top[2]):
        return np.eye(3)[2]
    may_look_down = level[2] and top[2] > -ROLL and ahead[2] < 0.9
    return None if may_look_down else np.sign(top[1]) * np.eye(3)[1]


class PoseBuffer:
    """The newest `capacity` poses of one frame in another, such as odom_from_camera. Thread-safe."""

    def __init__(self, capacity: int | None = 20_000) -> None:
        self._entries: deque[tuple[int, np.ndarray]] = deque(maxlen=capacity)
        self._lock = threading.Lock()
        self.up: np.ndarray | None = np.eye(3)[2]
        """In the outer frame, as REP 103 has it; None if that is in doubt."""

    @classmethod
    def of(cls, stamps: np.ndarray, poses: np.ndarray) -> "PoseBuffer":
        """A camera's whole recorded trajectory, which may have y up."""
        buffer = cls(None)
        buffer.up = upward(poses) if len(poses) else buffer.up
        for stamp, pose in zip(stamps.tolist(), poses, strict=True):
            buffer.add(stamp, pose)
        return buffer

    def __len__(self) -> int:
        return len(self._entries)

    def newest(self) -> tuple[int, np.ndarray] | None:
        with self._lock:
            return self._entries[-1] if self._entries else None

    def add(self, stamp: int, pose: np.ndarray) -> None:
        """`pose` is (4, 4), in metres. A stamp that jumps back ends what came before it."""
        stamp = nanoseconds(stamp)
        with self._lock:
            if self._entries and stamp < self._entries[-1][0] - LONGEST_GAP:
                self._entries.clear()
            if not self._entries or stamp > self._entries[-1][0]:
                self._entries.append((stamp, pose))

    def at(self, stamp: int, ahead: bool = False, gap: int = LONGEST_GAP) -> np.ndarray | None:
        """None outside the buffer and in gaps longer than `gap`. `ahead` extrapolates a little past its end."""
        if not (around := self._around(stamp)):
            return None
        (before, start), (after, end) = around
        if abs(after - stamp) < SECOND // 1000:
            return end
        if not (before <= stamp <= after + ahead * LONGEST_GAP // 5 and 0 < after - before <= gap):
            return None
        return start @ tf.from_step(tf.to_step(tf.invert(start) @ end) * (stamp - before) / (after - before))

    def roughly(self, stamp: int) -> tuple[np.ndarray, float] | None:
        """Across longer gaps too, with how far off that may be, in metres or radians, as the speed changes there."""
        if (pose := self.at(stamp, gap=SPARSEST)) is None:
            return None
        stamps, poses = (np.array(column) for column in zip(*self._around(stamp, 2), strict=True))
        before, after = (stamp - stamps[1]) / SECOND, (stamps[2] - stamp) / SECOND
        if before + after < SMOOTH:
            return pose, 0.0
        seconds = np.diff(stamps) / SECOND
        speeds = tf.to_step(tf.invert(poses[:-1]) @ poses[1:])[seconds > 0] / seconds[seconds > 0, None]
        change = np.linalg.norm(np.diff(speeds, axis=0), axis=1).max(initial=LEAST_CHANGE)
        return pose, float(change * abs(before * after) / (before + after))

    def nearest(self, stamp: int) -> int | None:
        """The stamp that is closest to this one."""
        return min((each for each, _ in self._around(stamp)), key=lambda each: abs(each - stamp), default=None)

    def gap(self, stamp: int) -> int:
        """Nanoseconds between the poses around a stamp, or between the last two before it."""
        return around[1][0] - around[0][0] if (around := self._around(stamp)) else 0

    def _around(self, stamp: int, count: int = 1) -> list[tuple[int, np.ndarray]]:
        """So many entries on each side. The first and the last stand in for any that are missing."""
        with self._lock:
            last = len(self._entries) - 1
            index = min(bisect.bisect_left(self._entries, stamp, key=lambda entry: entry[0]), last)
            return [self._entries[min(max(each, 0), last)] for each in range(index - count, index + count) if last >= 0]
