"""The IMU's residuals between consecutive keyframes, with each one's velocity and biases as unknowns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.imu import GRAVITY, Preintegrated
from omega_core.map.keyframe import Keyframe
from omega_core.mapping.config import MAPPING
from omega_core.mapping.links import Links, diagonal, turn_errors
from omega_core.tracking.pose import whitening

EACH = 9
"""Unknowns of each keyframe: velocity, the gyro's bias and the accelerometer's."""
COMMON = 3
"""Those of all: two of tilt, and the unit."""


@dataclass(frozen=True, eq=False)
class InertialState:
    velocities: np.ndarray
    """(N, 3), of the IMU, in the map's axes and unit."""
    biases: np.ndarray
    up: np.ndarray
    unit: float
    """Map units per metre."""

    @classmethod
    def of(cls, keyframes: Sequence[Keyframe], up: np.ndarray, unit: float) -> "InertialState":
        rows = np.zeros((len(keyframes), EACH))
        for row, keyframe in zip(rows, keyframes, strict=True):
            if known := keyframe.inertial:
                row[:3], row[3:] = keyframe.similarity[:3, :3] @ known.velocity, known.biases
        return cls(rows[:, :3], rows[:, 3:], up, unit)

    @property
    def level(self) -> np.ndarray:
        """(3, 2): the directions in which `up` may tilt."""
        return tf.levelling(self.up)[:2, :3].T

    def stepped(self, step: np.ndarray) -> "InertialState":
        each, up = step[:-COMMON].reshape(-1, EACH), self.up + self.level @ step[-COMMON:-1]
        velocities, biases = self.velocities + each[:, :3], self.biases + each[:, 3:]
        return InertialState(velocities, biases, up / np.linalg.norm(up), self.unit + float(step[-1]))


class InertialChain:
    """The first `moving` keyframes may move. Between two that may not, their poses' own noise counts too."""

    def __init__(self, keyframes: Sequence[Keyframe], moving: int) -> None:
        index = {keyframe.id: row for row, keyframe in enumerate(keyframes)}
        spans = [(k.id, k.inertial.span) for k in keyframes if k.inertial and k.inertial.span]
        spans = [(end, span) for end, span in spans if span.start in index]
        self.a, self.b = np.array([(index[span.start], index[end]) for end, span in spans], int).reshape(-1, 2).T
        self.size = EACH * len(keyframes) + COMMON
        self.felt = Preintegrated.stacked([span.felt for _, span in spans])
        self._lever = spans[-1][1].lever if spans else np.zeros(3)
        self._held = np.minimum(self.a, self.b) >= moving
        self._depths = np.array([keyframes[row].scene_depth for row in self.b])

    def __len__(self) -> int:
        return len(self.a)

    def turn_noise(self) -> np.ndarray:
        felt, turned = self.felt, tf.angle(self.felt.turn)
        parts = MAPPING.gyro_noise**2 * felt.seconds + (MAPPING.gyro_gain_noise * turned) ** 2
        return np.sqrt(parts + (MAPPING.unseen_turn * felt.gap**2) ** 2 + self._held * MAPPING.pose_noise[1] ** 2)

    def add_turns(self, links: Links, poses: np.ndarray, now: InertialState) -> None:
        """The gyro's rows, and the walk of both biases."""
        a_from_b = poses[self.a, :3, :3].transpose(0, 2, 1) @ poses[self.b, :3, :3]
        errors, of_a, of_b = turn_errors(a_from_b, self.felt.corrected(now.biases[self.a])[0])
        first, second = (links.first_more + EACH * rows + 3 for rows in (self.a, self.b))
        blocks = (links.of_pose(self.a), of_a), (links.of_pose(self.b), of_b), (first, -self.felt.jacobian[:, :3])
        links.add(errors, diagonal(np.outer(self.turn_noise(), np.ones(3))), blocks, robust=True)
        walk = diagonal(np.outer(np.sqrt(self.felt.seconds), np.repeat(MAPPING.bias_walk, 3)))
        links.add(now.biases[self.b] - now.biases[self.a], walk, [(first, -np.eye(6)), (second, np.eye(6))])

    def add_pushes(self, links: Links, poses: np.ndarray, now: InertialState, robust: bool = True) -> np.ndarray:
        """The accelerometer's rows: velocity, then position. Returns their mean squares in standard deviations."""
        a, b, count, unit, seconds = self.a, self.b, len(self), now.unit, self.felt.seconds[:, None]
        a_from_map = poses[a, :3, :3].transpose(0, 2, 1)
        a_from_b, falls = a_from_map @ poses[b, :3, :3], GRAVITY * np.stack([seconds, seconds**2 / 2], 1)
        moved = poses[b, :3, 3] - poses[a, :3, 3]
        seen = np.stack([now.velocities[b] - now.velocities[a], moved - now.velocities[a] * seconds], 1)
        seen, known = seen @ poses[a, :3, :3], falls * (a_from_map @ now.up)[:, None]
        known[:, 1] += a_from_b @ self._lever
        of_unit = known.reshape(-1, 6) - self.felt.corrected(now.biases[a])[1] - np.pad(self._lever, (3, 0))
        of_a, of_b = np.zeros((2, count, 6, 6))
        of_a[:, 3:, :3], of_a[..., 3:] = -np.eye(3), tf.skew(seen + unit * known).reshape(-1, 6, 3)
        of_b[:, 3:, :3], of_b[:, 3:, 3:] = a_from_b, -unit * a_from_b @ tf.skew(self._lever)
        of_velocity = -np.concatenate([a_from_map, a_from_map * seconds[..., None]], 1)
        of_tilt = unit * (falls[..., None] * (a_from_map @ now.level)[:, None]).reshape(-1, 6, 2)
        errors, (white, own) = seen.reshape(-1, 6) + unit * of_unit, self._noise(unit, np.linalg.norm(moved, axis=1))
        of_unit -= (own @ errors[..., None])[..., 0]  # or a smaller unit would win by shrinking the IMU's noise
        blocks = (
            (links.of_pose(a), of_a),
            (links.of_pose(b), of_b),
            (links.first_more + EACH * a, np.concatenate([of_velocity, -unit * self.felt.jacobian[:, 3:]], 2)),
            (links.first_more + EACH * b, np.pad(a_from_map, ((0, 0), (0, 3), (0, 0)))),
            (np.full(count, links.width - COMMON), np.concatenate([of_tilt, of_unit[..., None]], 2)),
        )
        return links.add(errors, white, blocks, robust)

    def _noise(self, unit: float, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whitening of the accelerometer's rows, and the IMU's own share of their errors, over the unit."""
        seconds, gap = self.felt.seconds, self.felt.gap
        likely = np.clip(abs(unit), *np.median(self._depths) / np.array(MAPPING.scene_metres[::-1]))
        variance = MAPPING.accelerometer_noise**2 * seconds + (MAPPING.unseen_push * gap**2) ** 2
        variance = likely**2 * (variance + (GRAVITY * self.turn_noise() * seconds) ** 2 / 3)
        shape = np.array([[seconds**0, seconds / 2], [seconds / 2, seconds**2 / 3]]).transpose(2, 0, 1)
        own = variance[:, None, None] * shape
        placed = (MAPPING.pose_noise[0] * self._depths) ** 2 + (MAPPING.step_noise * distances) ** 2
        covariance = own + (self._held * placed)[:, None, None] * np.diag([0, 1])
        size = np.sqrt(covariance[:, :1, :1]) * 1e-3  # `whitening` has a floor that is meant for pixels
        share = own @ np.linalg.inv(covariance) * (likely == unit) / likely
        return np.kron(whitening(covariance / size**2) / size, np.eye(3)), np.kron(share, np.eye(3))


def add_priors(links: Links, now: InertialState, biases: np.ndarray, noise: Sequence[float]) -> None:
    """Draw the biases to these, and damp the rest. `noise` is of a velocity, each bias, the tilt and the unit."""
    count, (velocity, gyro, accelerometer, tilt, unit) = len(now.biases), noise
    each = np.tile(np.repeat([velocity, gyro, accelerometer], 3) * np.sqrt(count), (count, 1))
    columns = links.first_more + EACH * np.arange(count)
    links.add(np.pad(now.biases - biases, ((0, 0), (3, 0))), diagonal(each), [(columns, np.eye(EACH))])
    common = diagonal(np.array([[tilt, tilt, unit]]))
    links.add(np.zeros((1, COMMON)), common, [(np.array([links.width - COMMON]), np.eye(COMMON))])
