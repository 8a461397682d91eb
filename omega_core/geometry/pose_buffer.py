"""Stamped poses, interpolated by stamp."""

import bisect
import threading
from collections import deque

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.stamps import SECOND, nanoseconds

LONGEST_GAP = SECOND // 2


class PoseBuffer:
    """The newest `capacity` poses of one frame in another, such as odom_from_camera. Thread-safe."""

    def __init__(self, capacity: int | None = 20_000) -> None:
        self._entries: deque[tuple[int, np.ndarray]] = deque(maxlen=capacity)
        self._lock = threading.Lock()

    @classmethod
    def of(cls, stamps: np.ndarray, poses: np.ndarray) -> "PoseBuffer":
        """A whole recorded trajectory."""
        buffer = cls(None)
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

    def at(self, stamp: int, ahead: bool = False) -> np.ndarray | None:
        """None outside the buffer and in its gaps. `ahead` extrapolates a little past its end."""
        with self._lock:
            if not self._entries:
                return None
            index = min(bisect.bisect_left(self._entries, stamp, key=lambda entry: entry[0]), len(self._entries) - 1)
            (before, start), (after, end) = self._entries[max(index - 1, 0)], self._entries[index]
        if abs(after - stamp) < SECOND // 1000:
            return end
        if not (before <= stamp <= after + ahead * LONGEST_GAP // 5 and 0 < after - before <= LONGEST_GAP):
            return None
        return start @ tf.from_step(tf.to_step(tf.invert(start) @ end) * (stamp - before) / (after - before))
