"""An IMU's samples, and what they add up to between two moments (Forster et al., on-manifold preintegration)."""

import threading
from dataclasses import dataclass

import numpy as np

from omega_core.errors import OmegaError
from omega_core.geometry import transforms as tf
from omega_core.stamps import JUMP, SECOND, nanoseconds

GRAVITY = 9.81
REACH = SECOND // 20
"""For which the first and the last sample are taken to hold."""


@dataclass(frozen=True, eq=False)
class Preintegrated:
    """In the camera's axes at the start, with gravity left in. Leading dimensions broadcast."""

    seconds: np.ndarray
    turn: np.ndarray
    """start_from_end, (3, 3)."""
    change: np.ndarray
    """(6,): of velocity, then of position."""
    biases: np.ndarray
    """(6,): those of the gyro and of the accelerometer that were taken off."""
    jacobian: np.ndarray
    """(9, 6): of `turn`, as a rotation on its left, and of `change`, against those biases."""
    delay: np.ndarray
    """(3,): of `turn`, against seconds added to both ends."""
    rate: np.ndarray
    """(3,): the mean of the gyro, as it came."""
    gap: np.ndarray
    """The longest time with no sample, in seconds."""

    @classmethod
    def stacked(cls, each: list["Preintegrated"]) -> "Preintegrated":
        return cls(*(np.array([getattr(one, name) for one in each]) for name in cls.__dataclass_fields__))

    def corrected(self, biases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`turn` and `change` under other biases, to first order."""
        step = np.einsum("...ij,...j->...i", self.jacobian, biases - self.biases)
        return tf.rotation(step[..., :3]) @ self.turn, self.change + step[..., 3:]


class ImuBuffer:
    """The newest `capacity` samples. Thread-safe."""

    def __init__(self, imu_from_camera: np.ndarray | None = None, capacity: int = 60_000) -> None:
        self.imu_from_camera = np.eye(4) if imu_from_camera is None else imu_from_camera
        """(4, 4), in metres, from the camera's optical frame."""
        self._stamps, self._samples = np.empty(2 * capacity, np.int64), np.empty((2 * capacity, 6))
        self._count, self._lock = 0, threading.Lock()

    @classmethod
    def of(cls, stamps: np.ndarray, samples: np.ndarray, imu_from_camera: np.ndarray) -> "ImuBuffer":
        """A whole recording in order of time: rates, then accelerations, (N, 6)."""
        stamps, first = np.unique(stamps, return_index=True)
        buffer = cls(imu_from_camera, len(stamps))
        buffer._count = len(stamps)
        buffer._stamps[: len(stamps)], buffer._samples[: len(stamps)] = stamps, samples[first]
        return buffer

    def __len__(self) -> int:
        return self._count

    @property
    def lever(self) -> np.ndarray:
        """Where the IMU is in the camera's frame."""
        return -self.imu_from_camera[:3, 3] @ self.imu_from_camera[:3, :3]

    def add(self, stamp: int, rate: np.ndarray, acceleration: np.ndarray | None = None) -> None:
        """In the IMU's axes: rad/s, and m/s² that read +9.81 upwards at rest. A gyro alone gives no acceleration."""
        stamp, sample = (
            nanoseconds(stamp),
            np.concatenate([rate, np.zeros(3) if acceleration is None else acceleration]),
        )
        if sample.shape != (6,):
            raise OmegaError("an IMU's sample must be three rates and three accelerations")
        if not np.isfinite(sample).all():  # a gap like any other
            return
        with self._lock:
            if self._count and stamp < self._stamps[self._count - 1] - JUMP:
                self._count = 0
            if self._count and stamp <= self._stamps[self._count - 1]:
                return
            if self._count == len(self._stamps):
                self._count //= 2
                for column in (self._stamps, self._samples):
                    column[: self._count] = column[self._count :]
            self._stamps[self._count], self._samples[self._count] = stamp, sample
            self._count += 1

    def nearest(self, stamp: int) -> int | None:
        """The stamp of the sample that is closest in time."""
        stamps = self._around(stamp, stamp)[0]
        return int(stamps[np.abs(stamps - stamp).argmin()]) if len(stamps) else None

    def mean(self, start: int, end: int) -> np.ndarray | None:
        """Rate and acceleration (6,) in the camera's axes. None unless samples cover the time without a gap."""
        found = self._steps(start, end)
        return None if found is None or found[2] > 2 * REACH / SECOND else found[0] @ found[1] / found[0].sum()

    def integrate(self, start: int, end: int, biases: np.ndarray) -> Preintegrated | None:
        """None unless the samples reach from `start` to `end`. `biases` are in the camera's axes."""
        if (found := self._steps(start, end)) is None:
            return None
        seconds, raw, gap = found
        rates, forces = np.split(raw - biases, 2, axis=1)
        halves = tf.rotation(rates * seconds[:, None] / 2)
        ends = _running_product(halves @ halves)
        middles = ends @ halves.transpose(0, 2, 1)
        forces = middles @ forces[..., None]
        swept, whole = _integral(-middles, seconds)
        pushes = np.concatenate([-tf.skew(forces[..., 0]) @ swept, -middles, forces], 2)
        speeds, velocity = _integral(pushes, seconds)
        moved = np.concatenate([velocity, _integral(speeds, seconds)[1]])
        jacobian = np.concatenate([np.pad(whole, ((0, 0), (0, 3))), moved[:, :6]])
        delay = ends[-1] @ rates[-3:].mean(0) - rates[:3].mean(0)  # a few samples, against vibration
        total = seconds.sum()
        return Preintegrated(total, ends[-1], moved[:, 6], biases, jacobian, delay, seconds @ raw[:, :3] / total, gap)

    def _around(self, start: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        """The samples between two stamps, and one on each side."""
        with self._lock:
            first, last = self._stamps[: self._count].searchsorted([start, end])
            rows = slice(max(first - 1, 0), min(last + 1, self._count))
            return self._stamps[rows].copy(), self._samples[rows].copy()

    def _steps(self, start: int, end: int) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Each step's seconds, its mean sample (N, 6) in the camera's axes, and the longest time between samples."""
        stamps, samples = self._around(start, end)
        if end <= start or len(stamps) < 2 or stamps[0] > start + REACH or stamps[-1] < end - REACH:
            return None
        times, span = (stamps - start) / SECOND, (end - start) / SECOND
        knots = np.concatenate([[0], times[(times > 0) & (times < span)], [span]])
        middles = np.column_stack([np.interp((knots[:-1] + knots[1:]) / 2, times, column) for column in samples.T])
        gap = max(np.diff(times).max(), times[0], span - times[-1])
        return np.diff(knots), (middles.reshape(-1, 3) @ self.imu_from_camera[:3, :3]).reshape(-1, 6), gap


def _running_product(matrices: np.ndarray) -> np.ndarray:
    reach = 1
    while reach < len(matrices):
        matrices[reach:] = matrices[:-reach] @ matrices[reach:]
        reach *= 2
    return matrices


def _integral(values: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of matrices that hold for a step each: up to the middle of each step, and over all."""
    parts = values * seconds[:, None, None]
    running = parts.cumsum(0)
    return running - parts / 2, running[-1]
