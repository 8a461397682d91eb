"""The bundle, the pose graph and patch alignment by themselves, with Jacobians against finite differences."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from omega_core.geometry import shutter
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.map.keyframe import Keyframe
from omega_core.map.landmarks import LANDMARK, PATCH_SIDE, sightings
from omega_core.map.snapshot import Segment, Snapshot
from omega_core.mapping import edits, pose_graph
from omega_core.mapping.bundle import Bundle
from omega_core.mapping.residuals import OWN, SHARED, Unknowns
from omega_core.offline import metrics
from omega_core.tracking import patches, pose, two_views

CAMERA = Pinhole(640, 480, 500.0, 500.0)
seeds = pytest.mark.parametrize("seed", range(3))


def scene(rng, camera=CAMERA, readout=(0.0, 0.0), network=lambda log_depth: log_depth, count=8):
    """An exact map of points seen from a wandering camera."""
    points = rng.uniform((-3, -2, 2), (3, 2, 9), (400, 3))
    rows = np.zeros(len(points), LANDMARK)
    rows["point"], rows["sightings"] = points, count
    snapshot = Snapshot(camera, readout=np.array(readout), segments=(Segment(),))
    snapshot, ids = edits.with_new_landmarks(snapshot, rows, np.zeros((len(rows), PATCH_SIDE, PATCH_SIDE), np.uint8))
    keyframes = []
    for number, at in enumerate(tf.from_step(rng.normal(0, [0.4] * 3 + [0.1] * 3, (count, 6)))):
        local, twist = tf.apply(tf.invert(at), points), rng.normal(0, 0.6, 6)
        pixels = camera.project(local)
        for _ in range(4):
            pixels = camera.project(shutter.rolled(camera, local, pixels, twist, snapshot.readout))
        seen = sightings(ids, pixels, 0.25 * np.eye(2))
        seen["prior"] = network(np.log(np.abs(local[:, 2]) / 5))
        bend = np.array([np.log(5), 0, 0, 0, 0])
        keyframes.append(Keyframe(number, number, at, seen[camera.contains(pixels)], 5, 0, bend=bend, twist=twist))
    return edits.with_keyframes(snapshot, keyframes)


def shaken(snapshot, rng):
    keyframes = [replace(k, pose=k.pose @ tf.from_step(rng.normal(0, 0.003, 6))) for k in snapshot.members(0)[1:]]
    rows = snapshot.landmarks.table.copy()
    rows["point"] *= rng.uniform(0.98, 1.02, (len(rows), 1))
    return edits.with_landmarks(edits.with_keyframes(snapshot, keyframes), snapshot.landmarks.ids, rows)


def adjusted(snapshot, steps=12, focal=False):
    first, *others = snapshot.members(0)
    return Bundle(snapshot, others, [first], focal).adjusted(steps)


def path_error(snapshot, truth):
    return metrics.aligned_errors(*(each.poses(np.array(list(truth.keyframes))) for each in (snapshot, truth)))[0].max()


@seeds
def test_the_bundles_jacobians(seed):
    rng = np.random.default_rng(seed)
    snapshot = shaken(scene(rng, replace(CAMERA, radial=-0.2), count=3), rng)
    bundle = Bundle(snapshot, snapshot.members(0), [], True)
    residuals, now = bundle.residuals, Unknowns.of(snapshot, snapshot.members(0), bundle.ids)
    linear = residuals.linearised(now, len(bundle.landmark), robust=False)
    steps = [rng.normal(0, 1e-6, shape) for shape in ((3, OWN), SHARED, (len(bundle.ids), 3))]
    jacobians = (linear.of_own, residuals.viewer), (linear.of_shared, None), (linear.of_point, bundle.landmark)
    for moved, (jacobian, rows) in enumerate(jacobians):
        after = now.stepped(*(step * (index == moved) for index, step in enumerate(steps)))
        measured = residuals.linearised(after, 0, robust=False).errors - linear.errors
        predicted = jacobian @ (steps[moved] if rows is None else steps[moved][rows])[..., None]
        np.testing.assert_allclose(predicted, measured, rtol=1e-3, atol=1e-8)


@seeds
def test_the_bundle_finds_the_truth_and_drops_what_is_wrong(seed):
    rng = np.random.default_rng(seed)
    truth = scene(rng)
    spoilt = (keyframe := truth.keyframes[3]).seen.copy()
    spoilt["pixel"][::20] += 30
    result = adjusted(shaken(edits.with_keyframes(truth, [replace(keyframe, seen=spoilt)]), rng))
    assert path_error(result, truth) < 5e-4
    assert np.isin(spoilt["id"][::20], result.keyframes[3].seen["id"]).mean() < 0.1
    assert np.isin(spoilt["id"][1::20], result.keyframes[3].seen["id"]).all()


@seeds
def test_depth_that_is_bent_alike_in_every_view_does_not_outvote_parallax(seed):
    rng = np.random.default_rng(seed)
    truth = scene(rng, network=lambda log_depth: 0.5 * log_depth)
    assert path_error(adjusted(truth), truth) < 2e-3


def test_a_better_network_is_trusted_more():
    rng, trust = np.random.default_rng(0), []
    for noise in (0.01, 0.2):
        snapshot = scene(rng, network=lambda log_depth, noise=noise: log_depth + rng.normal(0, noise, log_depth.shape))
        for _ in range(8):
            snapshot = adjusted(snapshot, 1)
        trust.append(snapshot.depth_noise)
    assert trust == [pytest.approx(0.01, abs=0.003), pytest.approx(0.2, abs=0.02)]


@pytest.mark.parametrize(
    ("camera", "readout"), [(CAMERA, (0, 0.025)), (Pinhole(480, 640, 500.0, 500.0), (-0.02, 0)), (CAMERA, (0, 0))]
)
def test_the_lens_and_the_shutter_are_found(camera, readout):
    truth = scene(np.random.default_rng(0), replace(camera, radial=-0.25), readout)
    result = adjusted(replace(truth, camera=camera.zoomed(1.1), readout=np.zeros(2), focal_noise=np.inf), 20, True)
    assert (result.camera.fx, result.camera.radial) == (pytest.approx(500, abs=1), pytest.approx(-0.25, abs=0.003))
    np.testing.assert_allclose(result.readout, readout, atol=2e-4)


@seeds
def test_one_pose_through_a_rolling_shutter(seed):
    truth = scene(np.random.default_rng(seed), readout=(0, 0.03))
    keyframe = truth.keyframes[2]
    seed_pose = keyframe.pose @ tf.from_step(np.full(6, 0.01))
    fit = pose.fit(truth, keyframe.seen, seed_pose, (30, 10, 3, 2), keyframe.twist)
    assert (fit.landmarks, fit.residual < 0.05) == (len(keyframe.seen), True)
    np.testing.assert_allclose(fit.pose, keyframe.pose, atol=1e-3)


@seeds
def test_two_views_beat_a_pose_that_was_fitted_to_flattened_depth(seed):
    truth = scene(np.random.default_rng(seed), count=2)
    first, second = truth.members(0)
    points, between = (
        tf.apply(tf.invert(first.pose), truth.landmarks.points(second.seen["id"])),
        tf.invert(first.pose) @ second.pose,
    )
    flat = 5 * points / points[:, 2:]
    rival = pose.consensus(CAMERA, flat, second.seen["pixel"], 50)[0]
    found = two_views.better_pose(CAMERA, flat, second.seen["pixel"], rival)
    assert (
        max(error[0] for error in metrics.pair_errors(*(np.array([np.eye(4), each]) for each in (found, between))))
        < 0.1
    )


@seeds
def test_the_pose_graphs_jacobians(seed):
    rng = np.random.default_rng(seed)
    ends, steps = tf.from_step(rng.normal(0, 0.5, (2, 5, 7))), rng.normal(0, 1e-6, (2, 5, 7))
    wanted = tf.invert(ends[0]) @ ends[1]
    before, jacobians = pose_graph.linearise(*ends, wanted)
    after = pose_graph.linearise(*(ends @ tf.from_step(steps)), wanted)[0]
    np.testing.assert_allclose(np.einsum("enij,nej->ei", jacobians, steps), after - before, atol=1e-10)


def test_a_loop_takes_out_drift_in_position_turn_and_scale():
    angles = np.linspace(0, 2 * np.pi, 40)
    truth = tf.from_step(np.c_[3 * np.cos(angles), 3 * np.sin(angles), np.zeros((40, 3)), angles])
    drifted, none = [truth[0]], sightings(np.zeros(0), np.zeros((0, 2)), np.eye(2))
    for step in tf.invert(truth[:-1]) @ truth[1:]:
        drifted.append(drifted[-1] @ step @ tf.from_step(np.array([0, 0, 0, 0, 0, 0.003, 0.005])))
    keyframes = {n: Keyframe(n, n, tf.rigid_part(s), none, 2, 0, float(tf.scale_of(s))) for n, s in enumerate(drifted)}
    before = Snapshot(CAMERA, keyframes=keyframes)
    after = pose_graph.relaxed(before, 0, pose_graph.Link(0, 39, np.eye(4)))
    errors = [tf.length(tf.invert(truth) @ each.poses(np.arange(40))).max() for each in (before, after)]
    assert errors[1] < 0.2 * errors[0]
    assert after.keyframes[39].zoom == pytest.approx(1, abs=0.005)
    np.testing.assert_allclose(after.keyframes[0].pose, truth[0], atol=1e-6)


@seeds
def test_patches_are_found_through_a_warp_and_a_change_of_exposure(seed):
    rng = np.random.default_rng(seed)
    host = cv2.resize(rng.integers(40, 200, (40, 40), np.uint8), (200, 200), interpolation=cv2.INTER_CUBIC)
    warp = cv2.getRotationMatrix2D((100.3, 99.6), rng.uniform(-20, 20), rng.uniform(0.9, 1.2))
    image = cv2.convertScaleAbs(cv2.warpAffine(host, warp, (200, 200), flags=cv2.INTER_CUBIC), alpha=0.6, beta=50)
    corners = rng.integers(60, 140, (50, 2)).astype(np.float32)
    wanted, back = corners @ warp[:, :2].T + warp[:, 2], np.tile(np.linalg.inv(warp[:, :2]), (50, 1, 1))
    pixels, _, correlations = patches.align(
        image, patches.cut(host, corners), back, wanted + rng.uniform(-1.5, 1.5, (50, 2))
    )
    assert np.linalg.norm(pixels - wanted, axis=1).max() < 0.15
    assert correlations.min() > 0.98
    assert np.median(patches.align(image, patches.cut(host, corners), back, wanted[::-1])[2]) < 0.5
