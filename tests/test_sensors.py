"""`tracking` and `metric` must mean right: sensors that disagree, and images that do not show the world."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from benchmarks.faults import faults
from benchmarks.faults.faults import texture
from benchmarks.faults.trial import trial
from omega_core import Reconstructor, Settings, State
from omega_core.geometry import transforms as tf
from omega_core.geometry import verticals
from omega_core.geometry.pose_buffer import PoseBuffer, upward
from omega_core.map.keyframe import Keyframe
from omega_core.map.landmarks import SIGHTING
from omega_core.map.snapshot import Segment, Snapshot
from omega_core.mapping.level import LevelCheck
from omega_core.mapping.vote import Opinion, vote
from omega_core.offline import metrics
from omega_core.stamps import SECOND
from omega_core.tracking.flicker import Flicker
from tests import worlds
from tests.conftest import shared
from tests.worlds import Oracle, drive, mounted

COUNT = 40


def world():
    return drive().pick(range(COUNT))


def run(frames=None, odometry=None, hint=lambda index: None):
    """Each frame's result. `hint` gives the factor on a frame's true depth, if it has a hint."""
    truth = world()
    reconstructor, results = Reconstructor(Settings(), Oracle(truth)), []
    if odometry is not None:
        reconstructor.odometry = odometry if isinstance(odometry, PoseBuffer) else PoseBuffer.of(truth.stamps, odometry)
    for index, frame in enumerate(frames or truth.frames):
        if factor := hint(index):
            reconstructor.add_depth_hint(frame.stamp, truth.pictures[index].depth * np.float32(factor))
        results.append(reconstructor.process(frame))
    return results


def with_steps(change):
    steps = tf.invert(world().poses[:-1]) @ world().poses[1:]
    change(steps)
    path = [world().poses[0]]
    for step in steps:
        path.append(path[-1] @ step)
    return np.array(path)


def with_pictures(change):
    return [replace(frame, image=change(index, frame.image)) for index, frame in enumerate(world().frames)]


def depth_ratio(result):
    true = world().pictures[worlds.index_of(result.estimate.stamp)].depth
    return np.nanmedian(result.depth / cv2.resize(true, result.depth.shape[::-1]))


def worst_miss(results):
    """In metres, of the metric `tracking` frames, from the first of them."""
    kept = [r.estimate for r in results if r.estimate.metric and r.estimate.state is State.TRACKING]
    got, want = np.array([e.pose for e in kept]), world().poses[[worlds.index_of(e.stamp) for e in kept]]
    return tf.length(tf.invert(tf.invert(got[0]) @ got) @ tf.invert(want[0]) @ want).max()


def states(results):
    return {result.estimate.state for result in results}


@pytest.mark.parametrize("wheels", [True, False])
def test_a_frozen_picture_is_noticed(wheels):
    frames = with_pictures(lambda index, image: world().pictures[15].image if 15 <= index < 24 else image)
    results = run(frames, world().poses if wheels else None)
    assert states(results[19:24]) == {State.LOST if wheels else State.DEGRADED}
    assert all("frozen" in result.estimate.reason for result in results[19:24])
    assert results[-1].estimate.state is State.TRACKING


def test_a_picture_that_stands_still_under_noise_contradicts_the_wheels_before_there_are_metres():
    rng, still = np.random.default_rng(0), world().pictures[0].image
    frames = with_pictures(lambda *_: cv2.add(still, rng.integers(0, 6, still.shape, np.uint8)))
    results = run(frames[:12], tf.compose(world().poses[0, :3, :3], world().poses[:, :3, 3]))
    assert states(results[4:]) == {State.DEGRADED}
    assert "they hardly moved" in results[-1].estimate.reason


def test_wheels_give_metres_to_a_map_whose_scale_drifts():
    found = trial(shared("data/sequences/kitti_clip2"), faults.fixed, 19, False, None)
    assert (found["last"][0], found["wrong"]) == ("odom", 0)


def test_a_course_that_the_wheels_contradict_is_doubted_however_short_the_steps():
    assert trial(shared("data/sequences/kitti_clip2"), faults.fixed, 18, False, None)["wrong"] == 0


@pytest.mark.parametrize("fault", ["lifted", "spinning", "jump"])
def test_wheels_that_slip_or_jump_are_reported_and_leave_the_scale_alone(fault):
    def change(steps):
        steps[15 : 16 if fault == "jump" else 23, :3, 3] *= {"lifted": 0, "spinning": 2, "jump": 12}[fault]

    results = run(odometry=with_steps(change))
    assert states(results[17:23]) == {State.DEGRADED}
    assert "the images and odometry disagree" in results[17].estimate.reason
    assert all(result.floor is None for result in results[17:23])
    assert (results[-1].estimate.state, results[-1].estimate.epoch) == (State.TRACKING, 1)
    assert [depth_ratio(result) for result in results[10:]] == pytest.approx([1] * (COUNT - 10), abs=0.02)


def test_odometry_that_comes_seldom_gives_metres_and_on_another_clock_says_so():
    last = run(odometry=PoseBuffer.of(drive().stamps[:50:7], drive().poses[:50:7]))[-1]
    assert (last.estimate.state, last.estimate.scale_source) == (State.TRACKING, "odom")
    assert depth_ratio(last) == pytest.approx(1, abs=0.03)
    last = run(world().frames[:3], PoseBuffer.of(world().stamps + 900 * SECOND, world().poses))[-1].estimate
    assert (last.state, last.metric) == (State.DEGRADED, False)
    assert "+899.8 s from the image's: is it on another clock" in last.reason


@pytest.mark.parametrize("sign", [1, -1])
def test_an_odometry_file_may_have_y_up_or_down(sign):
    turned = tf.from_step(np.array([0, 0, 0, -sign * np.pi / 2, 0, 0])) @ drive().poses
    assert upward(turned).tolist() == [0, sign, 0]
    last = run(world().frames[:12], PoseBuffer.of(drive().stamps, turned))[-1].estimate
    assert last.up_source == "mount"
    np.testing.assert_allclose(last.pose[2, :3], world().poses[11, 2, :3], atol=0.005)


def test_odometry_with_other_axes_gives_metres_but_no_up_and_is_named():
    last = run(world().frames[:15], world().poses @ tf.BODY_FROM_OPTICAL.T)[-1]
    assert depth_ratio(last) == pytest.approx(1, abs=0.03)
    assert (last.estimate.state, last.estimate.up_source == "mount") == (State.DEGRADED, False)
    assert "other axes" in last.estimate.reason


def test_hints_in_millimetres_are_not_taken_for_metres():
    last = run(world().frames[:3], hint=lambda index: 1000)[-1].estimate
    assert (last.state, last.metric) == (State.DEGRADED, False)
    assert "must be in metres" in last.reason


def test_hints_that_the_wheels_contradict_lose_in_a_new_epoch_and_the_metres_stay_in_doubt():
    results = run(world().frames[:20], world().poses, lambda index: 5)
    assert states(results[4:]) == {State.DEGRADED}
    assert results[-1].estimate.reason.startswith("distances by the depth hints are 5")
    assert results[-1].estimate.scale_source == "odom"
    assert results[-1].estimate.epoch > results[2].estimate.epoch
    assert depth_ratio(results[-1]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("wheels", [True, False])
def test_hints_that_change_do_not_change_an_epochs_unit(wheels):
    results = run(odometry=world().poses if wheels else None, hint=lambda index: 1 if index < 15 else 5)
    epoch = results[14].estimate.epoch
    own = [r for r in results if r.estimate.epoch == epoch and r.estimate.state is State.TRACKING][1:]
    assert [depth_ratio(result) for result in own] == pytest.approx([1] * len(own), abs=0.02)
    assert results[17].estimate.state is State.DEGRADED
    assert (own[-1] is results[-1]) == wheels


def test_the_floor_can_second_a_source_but_not_contradict_one():
    right, wrong = Opinion(0.0, 0.02, 5), Opinion(1.0, 0.02, 5)
    verdict = vote({"odom": wrong, "depth_hint": right, "camera_height": right}, False)
    assert verdict[:3] == (
        "depth_hint",
        {"odom"},
        True,
    )
    assert vote({"odom": right, "camera_height": wrong}, False)[:2] == ("odom", set())


def test_a_robot_that_sees_no_floor_says_what_it_waits_for():
    wall = Oracle(world(), spoil=lambda prediction: replace(prediction, depth=np.ones_like(prediction.depth)))
    estimate = Reconstructor(Settings(), wall).process(mounted(world())[0]).estimate
    assert estimate.reason == "not in metres yet: waiting for a tenth of the view to be floor"


def test_a_part_of_the_robot_is_found_and_gets_no_depth():
    part = texture(np.random.default_rng(0), 288, 384)
    on = np.hypot(*np.mgrid[-288:0, -100:284]) < 150
    results = run(with_pictures(lambda index, image: np.where(on[..., None], part, image)), world().poses)
    covered = cv2.resize(on.view(np.uint8), results[-1].depth.shape[::-1]) > 0
    assert np.isnan(results[-1].depth[covered]).all()
    assert np.isfinite(results[-1].depth[~covered]).mean() > 0.7
    assert worst_miss(results) < 0.02


def test_nothing_is_taken_for_fixed_on_a_straight_drive():
    straight = worlds.straight()
    assert worlds.play(straight.frames, Oracle(straight))[0].reconstructor.session.snapshot.fixed is None


def test_a_large_mover_does_not_drag_the_pose():
    card = texture(np.random.default_rng(0), 220, 170)

    def covered(index, image):
        shift = np.array([[1.0, 0, 384 - 12 * (index - 6)], [0, 1, 10 + index]])
        return cv2.warpAffine(card, shift, (384, 288), image.copy(), borderMode=cv2.BORDER_TRANSPARENT)

    results = run(with_pictures(covered), world().poses)
    assert states(results) == {State.TRACKING}
    assert worst_miss(results) < 0.02


def test_a_fast_mover_that_hides_most_landmarks_does_not_take_the_pose_with_it():
    card = texture(np.random.default_rng(0), 220, 220)

    def covered(index, image):
        shift = np.array([[1.0, 0, 384 - 30 * (index - 10)], [0, 1, 24]])
        return cv2.warpAffine(card, shift, (384, 288), image.copy(), borderMode=cv2.BORDER_TRANSPARENT)

    results = run(with_pictures(covered))
    assert states(results) <= {State.TRACKING, State.DEGRADED}
    poses = np.array([result.estimate.pose for result in results])
    assert metrics.aligned_errors(poses, world().poses)[0].max() < 0.05


@pytest.mark.parametrize(
    ("name", "fault"), [("kitti_clip1", faults.dark_or_blurred), ("kitti_raw_0005", faults.frozen)]
)
def test_a_few_far_landmarks_do_not_carry_a_drive_across_a_gap(name, fault):
    found = trial(shared(f"data/sequences/{name}"), fault, 0, False, None)
    assert (found["wrong"], found["timeline"][-5:]) == (0, ".....")


def test_a_few_landmarks_that_look_alike_do_not_carry_a_flight_across_a_gap():
    found = trial(shared("data/sequences/euroc_mh05"), faults.frozen, 12, False, None)
    assert (found["wrong"], found["timeline"][-5:]) == (0, ".....")


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("kitti_clip1", 8),
        *(pytest.param(name, 12, marks=pytest.mark.slow) for name in ("kitti_raw_0005", "tum_fr1_xyz")),
    ],
)
def test_a_mover_in_real_footage_does_not_drag_the_pose(name, seed):
    found = trial(shared(f"data/sequences/{name}"), faults.mover, seed, False, None)
    assert found["wrong"] == 0
    assert found["tracking"] > 0.9 * found["frames"]


@pytest.mark.slow
def test_a_flight_is_level_as_soon_as_it_is_metric():
    found = trial(shared("data/sequences/euroc_mh05"), faults.dark_or_blurred, 13, False, None)
    assert (found["wrong"], found["last"][:2]) == (0, ["imu", "imu"])


def test_odometry_that_a_stall_has_left_tilted_does_not_tilt_the_map():
    assert trial(shared("data/sequences/tum_fr1_rpy"), faults.lifted, 10, False, None)["wrong"] == 0


def test_a_floor_that_later_pictures_show_to_lean_is_no_longer_given_as_up():
    found = trial(shared("data/sequences/tum_fr1_rpy"), faults.hints, 9, False, None)
    assert "U" not in found["timeline"][20:]


@pytest.mark.parametrize(("lean", "source"), [(0, "floor"), (0.3, "camera")])
def test_a_leaning_floor_is_taken_back_where_depth_hints_gave_metres(lean, source):
    poses, check = tf.from_step(np.array([0, 0, 0, lean, 0, 0])) @ world().poses, LevelCheck()
    keyframes = {i: Keyframe(i, i, poses[i], np.empty(0, SIGHTING), 2, 0) for i in (18, 20, 22)}
    snapshot = Snapshot(worlds.CAMERA, keyframes=keyframes, segments=(Segment("depth_hint", "floor"),))
    for index in keyframes:
        image = SimpleNamespace(id=index, grey=cv2.cvtColor(world().pictures[index].image, cv2.COLOR_RGB2GRAY))
        snapshot = check.updated(snapshot, SimpleNamespace(image=image, begins=None))
    assert snapshot.segments[0].up_source == source


def test_wheels_that_spin_for_seconds_do_not_overrule_the_scale_that_they_gave():
    found = trial(shared("data/sequences/kitti_clip1"), faults.lifted, 7, False, None)
    assert (found["wrong"], found["timeline"][:15], found["timeline"][-15:]) == (0, 15 * ".", 15 * "d")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "fault", "seed", "intrinsics"),
    [
        ("euroc_mh05", faults.focal, 2, "estimated"),
        ("euroc_mh05", faults.focal, 10, "estimated"),
        ("tum_fr1_xyz", faults.lifted, 1, "calibrated"),
        ("tum_fr1_rpy", faults.frozen, 11, "calibrated"),
    ],
)
def test_a_real_calibration_is_dropped_only_if_it_is_wrong(name, fault, seed, intrinsics):
    assert trial(shared(f"data/sequences/{name}"), fault, seed, False, None)["last"][2] == intrinsics


@pytest.mark.parametrize("axis", [0, 1])
def test_rolling_bands_are_taken_out_and_steady_light_is_left_alone(axis):
    banded, steady = Flicker(), Flicker()
    for index, frame in enumerate(world().frames[:8]):
        lines = np.expand_dims(np.linspace(0, 20, frame.image.shape[axis]), (1 - axis, 2))
        image = cv2.convertScaleAbs(frame.image * 0.6 * (1 + 0.5 * np.sin(lines + 2 * index)))
        left = banded.removed(image, frame.stamp)
        assert steady.removed(frame.image, frame.stamp) is frame.image
    gains = np.median((left + 1.0) / (frame.image + 1.0), axis=(1 - axis, 2))
    assert abs(np.mean((gains / gains.mean() - 1) * np.exp(1j * lines.ravel()))) < 0.04


@pytest.mark.parametrize("factor", [0.8, 1.25])
def test_a_focal_length_that_the_images_contradict_is_replaced(factor):
    lens = replace(worlds.LENS, fx=300 * factor, fy=300 * factor)
    last = run([replace(frame, calibration=lens) for frame in world().frames[:25]])[-1]
    assert (last.estimate.intrinsics, last.estimate.epoch) == ("estimated", 1)
    assert "the calibration is wrong" in last.estimate.reason
    assert last.camera.fx / last.camera.width == pytest.approx(300 / 384, rel=0.02)


def test_a_floor_counts_only_if_the_edges_or_other_views_bear_it_out():
    grey, up = cv2.cvtColor(world().pictures[20].image, cv2.COLOR_RGB2GRAY), world().poses[20, 2, :3]
    leaning = tf.rotation(np.array([0.35, 0, 0])) @ up
    assert verticals.up_by_edges(worlds.CAMERA, grey, leaning) is None
    assert verticals.up_by_edges(worlds.CAMERA, grey * 0, up) is None
    assert verticals.up_by_edges(worlds.CAMERA, grey, tf.rotation(np.array([0.1, 0, 0])) @ up) @ up > np.cos(0.03)
    np.testing.assert_allclose(verticals.agreed_up([leaning, up, up]), up)
    assert verticals.agreed_up([leaning, up]) is None
