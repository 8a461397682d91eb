"""Fitting the IMU to the keyframes' poses: its delay, biases and velocities, the map's scale, and up."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import splu

from omega_core.geometry import transforms as tf
from omega_core.geometry.imu import GRAVITY, ImuBuffer
from omega_core.map.keyframe import Inertial, Keyframe, Span, up_by_imu
from omega_core.map.snapshot import Snapshot
from omega_core.map.trust import UNEXPLAINED, Trust
from omega_core.mapping import edits
from omega_core.mapping.config import MAPPING
from omega_core.mapping.inertial import COMMON, InertialChain, InertialState, add_priors
from omega_core.mapping.links import Links, turn_errors
from omega_core.stamps import SECOND


class ImuFit(NamedTuple):
    keyframes: np.ndarray
    log_factor: float
    """By how much the map should grow for its unit to be the metre."""
    noise: float
    """Of that. It is large at rest and at a steady speed."""
    up: np.ndarray
    up_noise: float


def with_spans(snapshot: Snapshot, keyframes: Sequence[Keyframe], imu: ImuBuffer) -> Snapshot:
    """With the IMU added up between consecutive keyframes, where that is missing or its delay or bias is stale."""
    trust, changed = snapshot.trust, dict[int, Keyframe]()
    for before, keyframe in zip(keyframes, keyframes[1:], strict=False):
        before, own = changed.get(before.id, before), keyframe.inertial
        biases = before.inertial.biases if before.inertial and before.inertial.up is not None else trust.biases
        if before.frozen or (own and own.span and _is_fresh(own.span, trust.imu_delay, biases)):
            continue
        start, end = before.stamp + trust.imu_delay, keyframe.stamp + trust.imu_delay
        if end - start > MAPPING.longest_span * SECOND or (felt := imu.integrate(start, end, biases)) is None:
            continue
        span = Span(before.id, felt, trust.imu_delay, imu.lever)
        changed[keyframe.id] = replace(
            keyframe, inertial=replace(own or _carried_on(before, keyframe, span), span=span)
        )
    return edits.with_keyframes(snapshot, changed.values()) if changed else snapshot


def _is_fresh(span: Span, delay: int, biases: np.ndarray) -> bool:
    drift = np.linalg.norm((span.felt.biases - biases)[:3]) * span.felt.seconds
    return bool(abs(span.delay - delay) < MAPPING.stale_span[0] * SECOND and drift < MAPPING.stale_span[1])


def _carried_on(before: Keyframe, keyframe: Keyframe, span: Span) -> Inertial:
    """A start for the adjustment, in a map whose unit is the metre."""
    if before.inertial is None or (up := before.inertial.up) is None:
        return Inertial(span.felt.biases)
    velocity = before.inertial.velocity * before.zoom + span.felt.change[:3] - GRAVITY * span.felt.seconds * up
    turn = keyframe.pose[:3, :3].T @ before.pose[:3, :3]
    return Inertial(span.felt.biases, turn @ velocity / keyframe.zoom, turn @ up)


def gyro_checked(keyframes: Sequence[Keyframe], trust: Trust) -> Trust:
    """With the delay and the gyro's bias that make it turn as the keyframes do, or else with what is wrong."""
    if len(chain := InertialChain(keyframes, 0)) < 2:
        return trust
    felt, rotations = chain.felt, np.array([keyframe.pose[:3, :3] for keyframe in keyframes])
    seen, noise = rotations[chain.a].transpose(0, 2, 1) @ rotations[chain.b], chain.turn_noise()
    spans = (keyframes[row].inertial for row in chain.b)
    used = np.column_stack([felt.biases[:, :3], [each.span.delay / SECOND for each in spans if each and each.span]])
    jacobian = np.concatenate([felt.jacobian[:, :3, :3], felt.delay[..., None]], 2)
    errors = turn_errors(seen, felt.turn)[0] + np.einsum("nij,nj->ni", jacobian, used)
    stiffness, weights = np.diag(np.array([*[MAPPING.bias_noise[0]] * 3, MAPPING.delay_noise]) ** -2), noise**-2
    for _ in range(5):
        weighted = (jacobian * weights[:, None, None]).reshape(-1, 4).T
        found = np.linalg.solve(weighted @ jacobian.reshape(-1, 4) + stiffness, weighted @ errors.ravel())
        misses = np.linalg.norm(errors - jacobian @ found, axis=1)
        weights = 1 / (noise**2 + misses**2 / 3)
    allowed = MAPPING.gyro_miss[0] + MAPPING.gyro_miss[1] * tf.angle(seen) + 3 * noise
    plausible = np.linalg.norm(found[:3]) < MAPPING.largest_bias and abs(found[3]) < MAPPING.longest_delay
    if plausible and np.mean(misses < allowed) >= MAPPING.gyro_agreeing:
        biases, sure = np.concatenate([found[:3], trust.biases[3:]]), len(chain) >= MAPPING.fewest_spans
        return replace(trust, gyro=sure, imu_fault="", imu_delay=round(found[3] * SECOND), biases=biases)
    turned = tf.rotation_vector(seen), felt.rate * felt.seconds[:, None]
    fault = _gyro_fault(*turned) if len(chain) >= MAPPING.fewest_spans else ""
    return replace(trust, gyro=False, imu_fault=fault, imu_delay=0, biases=np.zeros(6))


def _gyro_fault(seen: np.ndarray, felt: np.ndarray) -> str:
    """From the same turns (N, 3) by the camera and by the gyro."""
    gain = np.linalg.norm(felt) / (np.linalg.norm(seen) + 1e-9)
    if not 1 / 3 < gain < 3:
        unit = ": is it in degrees, not radians, per second?" * bool(gain > 20)
        return f"the IMU turns {gain:.2g} times as fast as the camera{unit}"
    left, _, right = np.linalg.svd(seen.T @ felt)
    mount = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    if np.linalg.norm(seen - felt @ mount.T) < np.linalg.norm(seen - felt) / 2:
        return f"the IMU turns about other axes than the camera: its mount is {np.degrees(tf.angle(mount)):.0f}° off"
    return UNEXPLAINED


def aligned(snapshot: Snapshot, keyframes: Sequence[Keyframe], metric: bool) -> tuple[Snapshot, ImuFit | None]:
    """With the velocities, biases and up that fit these keyframes' poses best, and what that says of the scale."""
    chain, poses = InertialChain(keyframes, 0), np.array([keyframe.pose for keyframe in keyframes])
    travel = np.linalg.norm(np.ptp(poses[:, :3, 3], axis=0)) / keyframes[-1].scene_depth
    if len(chain) < MAPPING.fewest_spans or travel < MAPPING.least_travel:
        return snapshot, None
    force = np.einsum("nij,nj->i", poses[chain.a, :3, :3], chain.felt.change[:, :3]) / chain.felt.seconds.sum()
    if abs(np.linalg.norm(force) / GRAVITY - 1) > MAPPING.gravity_miss:
        return snapshot, None
    up = up_by_imu(keyframes) if metric else None
    known, up = up is not None, force / np.linalg.norm(force) if up is None else up
    unit = 1.0 if metric else keyframes[-1].scene_depth / math.sqrt(math.prod(MAPPING.scene_metres))
    now, vague = InertialState.of(keyframes, up, unit), 1e3 * keyframes[-1].scene_depth
    for step in range(2 if known else 6):
        links = Links(0, 0, chain.size)
        chain.add_turns(links, poses, now)
        squares = chain.add_pushes(links, poses, now, robust=step > (0 if known else 2))
        add_priors(links, now, np.zeros(6), (vague, *MAPPING.bias_noise, 1.0, vague))
        hessian, gradient = links.normal()
        solver = splu(hessian)
        now = now.stepped(-solver.solve(gradient))
    spread = solver.solve(np.eye(chain.size, COMMON, COMMON - chain.size))[-COMMON:].diagonal()
    misfit = math.sqrt(max(1, 2 * np.median(squares)))  # the velocities have taken up half of the errors
    noise, up_noise = misfit * np.sqrt([spread[2] / now.unit**2, spread[:2].sum()])
    if now.unit <= 0 or misfit > MAPPING.largest_misfit:
        wrong = noise < MAPPING.clear_scale or (
            misfit > MAPPING.largest_misfit and len(chain) > 2 * MAPPING.fewest_spans
        )
        fault = "the IMU does not accelerate as the camera does: check its mount, and that it reads +9.81 upwards"
        return replace(snapshot, trust=replace(snapshot.trust, imu_fault=fault * bool(wrong))), None
    fit = ImuFit(np.array([keyframe.id for keyframe in keyframes]), -math.log(now.unit), noise, now.up, up_noise)
    return (_with_state(snapshot, keyframes, now) if metric or noise < MAPPING.clear_scale else snapshot), fit


def _with_state(snapshot: Snapshot, keyframes: Sequence[Keyframe], state: InertialState) -> Snapshot:
    changed = (
        replace(k, inertial=Inertial(biases, velocity @ k.pose[:3, :3] / k.zoom, state.up @ k.pose[:3, :3], span))
        for k, velocity, biases in zip(keyframes, state.velocities, state.biases, strict=True)
        for span in [k.inertial.span if k.inertial else None]
    )
    return replace(edits.with_keyframes(snapshot, changed), trust=replace(snapshot.trust, biases=state.biases[-1]))
