"""Odometry between consecutive keyframes: whether it slipped, its residuals, and what it says of scale and of up."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.pose_buffer import PoseBuffer
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot
from omega_core.mapping import edits
from omega_core.mapping.config import MAPPING
from omega_core.mapping.links import Links, diagonal, turn_errors
from omega_core.mapping.readings import Readings
from omega_core.tracking.agreement import shifts_agree, turns_agree


def with_odometry(snapshot: Snapshot, keyframes: Sequence[Keyframe], odometry: PoseBuffer) -> Snapshot:
    """On those of these keyframes that had none, since it may come late. It is stored with z up."""
    unread = (keyframe for keyframe in keyframes if keyframe.odometry is None and not keyframe.frozen)
    levelling = np.eye(4) if odometry.up is None else tf.levelling(odometry.up)
    late = [replace(k, odometry=levelling @ at[0], slack=at[1]) for k in unread if (at := odometry.roughly(k.stamp))]
    return edits.with_keyframes(snapshot, late) if late else snapshot


class Steps:
    """From each of some keyframes that has odometry to the next, as the camera saw it and as odometry felt it."""

    def __init__(self, keyframes: Sequence[Keyframe], reach: int = 1) -> None:
        """With a `reach`, from each to the one that many later."""
        known = np.array([row for row, keyframe in enumerate(keyframes) if keyframe.odometry is not None], int)
        known = known[np.argsort([keyframes[row].id for row in known])]
        self.a, self.b, ordered = known[:-reach], known[reach:], [keyframes[row] for row in known]
        poses = np.array([(keyframe.pose, keyframe.odometry) for keyframe in ordered]).reshape(-1, 2, 4, 4)
        self.seen, self.felt = (tf.invert(poses[:-reach]) @ poses[reach:]).transpose(1, 0, 2, 3)
        slack = np.array([keyframe.slack for keyframe in ordered])
        self.slack, self.ids = slack[:-reach] + slack[reach:], np.array([k.id for k in ordered[reach:]], int)
        self.depths = np.array([keyframe.scene_depth for keyframe in ordered[reach:]])

    def __len__(self) -> int:
        return len(self.a)

    def grip(self, factor: float, same_axes: bool) -> np.ndarray:
        """Which did not slip, if the map should grow by this factor."""
        seen = self.seen[:, :3, 3] * factor
        shifts = shifts_agree(seen, self.felt[:, :3, 3], self.depths * factor, self.slack, same_axes)
        return shifts & turns_agree(self.seen, self.felt, self.slack, same_axes)

    def long_enough(self) -> np.ndarray:
        """To compare lengths by. None is at rest, or while turning on the spot."""
        depth, metres = MAPPING.least_baseline
        return (tf.length(self.seen) > depth * self.depths) & (tf.length(self.felt) > metres + self.slack)

    def noise(self) -> np.ndarray:
        """(N, 2): in metres and in radians."""
        metres, radians = tf.length(self.felt), tf.angle(self.felt)
        walk = np.column_stack([metres, metres + radians]) * np.square(MAPPING.wheel_walk)
        walk[:, 1] += (MAPPING.wheel_curve * metres) ** 2
        return np.sqrt(walk + np.square(MAPPING.wheel_noise) + self.slack[:, None] ** 2)

    def add_to(self, links: Links, poses: np.ndarray, used: np.ndarray) -> None:
        """The residuals of the steps `used`, in a map whose unit is the metre."""
        a, b, felt = self.a[used], self.b[used], self.felt[used]
        seen = tf.invert(poses[a]) @ poses[b]
        turns, *of_turns = turn_errors(seen[:, :3, :3], felt[:, :3, :3])
        of_a, of_b = (np.pad(jacobian, ((0, 0), (3, 0), (0, 0))) for jacobian in of_turns)
        of_a[:, :3, :3], of_a[:, :3, 3:], of_b[:, :3, :3] = -np.eye(3), tf.skew(seen[:, :3, 3]), seen[:, :3, :3]
        errors = np.column_stack([(seen - felt)[:, :3, 3], turns])
        blocks = (links.of_pose(a), of_a), (links.of_pose(b), of_b)
        links.add(errors, diagonal(self.noise()[used].repeat(3, axis=1)), blocks, robust=True)


def _reach(keyframes: Sequence[Keyframe]) -> int:
    """Odometry that comes seldom is compared over longer steps."""
    return MAPPING.sparse_reach if any(keyframe.slack > MAPPING.least_baseline[1] for keyframe in keyframes) else 1


def same_axes(keyframes: Sequence[Keyframe]) -> bool | None:
    """Whether odometry goes the way that the camera is seen to. None if too few steps tell, even longer ones."""
    verdict = _same_course(Steps(keyframes, reach := _reach(keyframes)))
    if verdict is None and reach < MAPPING.sparse_reach:
        return _same_course(Steps(keyframes, MAPPING.sparse_reach))
    return verdict


def _same_course(steps: Steps) -> bool | None:
    telling = steps.long_enough() & turns_agree(steps.seen, steps.felt, steps.slack, same_axes=False)
    seen, felt = steps.seen[telling], steps.felt[telling]
    cosines = (seen[:, :3, 3] * felt[:, :3, 3]).sum(1) / (tf.length(seen) * tf.length(felt))
    same, clear = cosines > MAPPING.same_course, tf.length(seen) > MAPPING.clear_course * steps.depths[telling]
    return True if 2 * same.sum() > len(same) else False if (clear & ~same).sum() - same.sum() >= 2 else None


def readings(keyframes: Sequence[Keyframe], axes: bool, log_factor: float | None = None) -> Readings | None:
    """One for each step that did not slip: judged at this log factor, or else at the one that most steps share."""
    steps = Steps(keyframes, _reach(keyframes))
    usable = steps.long_enough() & turns_agree(steps.seen, steps.felt, steps.slack, axes)
    if not usable.any():
        return None
    units, metres = tf.length(steps.seen), tf.length(steps.felt)
    logs = np.log(metres[usable] / units[usable])
    middle = np.sort(logs)[(len(logs) - 1) // 2] if log_factor is None else log_factor
    kept = steps.grip(float(np.exp(middle)), axes)[usable]
    noise = np.hypot(steps.noise()[usable, 0] / metres[usable], MAPPING.pose_noise[0] * (steps.depths / units)[usable])
    noise = np.hypot(noise, MAPPING.wheel_reading_noise)
    return Readings(steps.ids[usable][kept], logs[kept], noise[kept]) if kept.any() else None


def level(keyframes: Sequence[Keyframe]) -> list[Keyframe]:
    """Those of a segment whose odometry tells up. If it can tilt, a stall may have left it tilted for good."""
    known = [keyframe for keyframe in keyframes if keyframe.odometry is not None]
    if not known:
        return known
    own, in_map = _ups(known)
    planar = (own @ own[0]).min() > np.cos(MAPPING.up_reading_noise)
    first = _median(in_map[: MAPPING.first_ups])
    return known if planar else list(compress(known, in_map @ first > np.cos(MAPPING.tilted)))


def up_in_map(keyframes: Sequence[Keyframe]) -> np.ndarray | None:
    """By the newest of a segment's keyframes."""
    return _median(_ups(known)[1]) if (known := level(keyframes)[-MAPPING.polled :]) else None


def _ups(keyframes: Sequence[Keyframe]) -> tuple[np.ndarray, np.ndarray]:
    """By the odometry of each, in its own axes and in the map's."""
    odometry, poses = np.array([(k.odometry, k.pose) for k in keyframes]).transpose(1, 0, 2, 3)[..., :3, :3]
    return odometry[:, 2], np.einsum("nij,nj->ni", poses, odometry[:, 2])


def _median(directions: np.ndarray) -> np.ndarray:
    return (middle := np.median(directions, axis=0)) / np.linalg.norm(middle)
