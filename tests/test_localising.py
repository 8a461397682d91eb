"""A ground robot's floor, a camera that is not upright, and finding the way in a loaded map."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from omega_core import Calibration, Frame, OmegaError, Reconstructor, Settings, State, upright
from omega_core.frame import View
from omega_core.geometry import transforms as tf
from omega_core.geometry.pose_buffer import PoseBuffer
from omega_core.network.prediction import Prediction
from omega_core.network.window import Window
from tests.worlds import Oracle, drive, mounted, play

pytestmark = pytest.mark.usefixtures("engines")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The first 60 frames of the drive."""
    world, path = drive().pick(range(60)), tmp_path_factory.mktemp("maps") / "a.omap"
    run = play(mounted(world), Oracle(world))[0]
    run.reconstructor.save_map(path)
    return path, run.placed[-1].final_pose @ tf.invert(world.poses[-1])


def loaded(saved, world, **settings):
    reconstructor = Reconstructor(Settings(**settings), Oracle(world))
    reconstructor.load_map(saved[0])
    return reconstructor


def ratio(result, picture):
    return result.depth / cv2.resize(picture.depth, result.depth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def test_a_parked_robot_is_metric_at_once_with_its_floor_level_at_zero():
    world = drive().pick([0])
    result = Reconstructor(Settings()).process(mounted(world)[0])
    assert (result.estimate.scale_source, result.estimate.up_source) == ("camera_height", "mount")
    assert np.nanmedian(ratio(result, world.pictures[0])) == pytest.approx(1, abs=0.08)
    np.testing.assert_allclose(result.estimate.pose[2], world.poses[0][2], atol=1e-6)


def test_after_a_loss_the_wheels_keep_the_origin():
    world = drive().pick([*range(20), *range(80, 110)])

    def prepare(reconstructor):
        reconstructor.odometry = PoseBuffer.of(world.stamps, world.poses)

    run = play(mounted(world), Oracle(world), prepare)[0]
    origins = [run.entries[i].estimate.pose @ tf.invert(world.poses[i]) for i in (15, -1)]
    assert run.entries[-1].estimate.epoch > run.entries[15].estimate.epoch
    np.testing.assert_allclose(*origins, atol=0.05)


@pytest.mark.parametrize("turns", [1, 2])
def test_a_camera_on_its_side_or_head_gives_the_upright_depth(turns):
    world = drive().pick([20])
    frame, picture = mounted(world)[0], world.pictures[0]
    camera_from_upright = tf.from_step(np.array([0, 0, 0, 0, 0, turns * np.pi / 2]))
    image = upright.turned(frame.image, -turns)
    lens = Calibration(300, 300, *(np.array(image.shape[1::-1]) - 1) / 2)
    askew = Frame(frame.stamp, image, lens, frame.floor.seen_from(camera_from_upright))
    straight, result = (Reconstructor(Settings()).process(each) for each in (frame, askew))
    assert np.abs(upright.turned(result.image, turns).astype(int) - straight.image).mean() < 2
    back = replace(result, depth=upright.turned(result.depth, turns))
    assert np.nanmean(np.abs(ratio(back, picture) - ratio(straight, picture))) < 0.02


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_the_networks_cameras_are_turned_back_with_its_pictures(turns):
    rng = np.random.default_rng(turns)
    camera_from_view = tf.from_step(np.array([0, 0, 0, 0, 0, turns * np.pi / 2]))
    assert upright.quarter_turns(camera_from_view[:3, :3] @ [0, -1, 0], 0) == turns
    motion = tf.from_step(rng.normal(0, 0.3, (2, 6)))
    cameras = np.column_stack([motion[:, :3, 3], tf.quaternion(motion), np.ones((2, 2))])
    seen = Prediction(Window((View(0, 0, np.zeros(1), turns),)), cameras, np.zeros(1), np.zeros((2, 2)))
    want = camera_from_view @ seen.camera_from_newest(0) @ tf.invert(camera_from_view)
    np.testing.assert_allclose(upright.turned_back(seen).camera_from_newest(0), want, atol=1e-9)


def test_in_an_unknown_place_it_is_lost_but_sees_and_then_finds_its_way(saved):
    world = drive().pick(range(110, 165))
    reconstructor = loaded(saved, world)
    results = [reconstructor.process(frame) for frame in mounted(world)]
    for result, picture in zip(results[:10], world.pictures, strict=False):
        assert (result.estimate.state, result.estimate.pose) == (State.LOST, None)
        assert np.nanmedian(ratio(result, picture)) == pytest.approx(1, abs=0.03)
    assert results[-1].estimate.state is State.TRACKING
    np.testing.assert_allclose(results[-1].estimate.pose, saved[1] @ world.poses[-1], atol=0.05)


def test_an_initial_pose_decides_where_to_look_but_is_not_taken_on_trust(saved):
    world = drive().pick([30] * 24)
    reconstructor, frames = loaded(saved, world), iter(mounted(world))

    def states(hint):
        reconstructor.hint_pose(saved[1] @ drive().poses[hint])
        return [reconstructor.process(next(frames)).estimate.state for _ in range(8)][-1]

    assert [states(hint) for hint in (32, 110, 28)] == [State.TRACKING, State.LOST, State.TRACKING]
    with pytest.raises(OmegaError, match="no map"):
        Reconstructor(Settings(), Oracle(world)).hint_pose(np.eye(4))


def test_localising_only_goes_beyond_the_map_and_leaves_it_as_it_was(saved, tmp_path):
    world = drive().pick(range(50, 130))
    reconstructor = loaded(saved, world, localise_only=True, max_keyframes=20)
    last = [reconstructor.process(frame) for frame in mounted(world)][-1]
    np.testing.assert_allclose(last.estimate.pose, saved[1] @ world.poses[-1], atol=0.15)
    assert not any(len(remnant.cloud.points) for remnant in reconstructor.session.snapshot.remnants)
    again, before = (np.load(path) for path in (*reconstructor.save_map(tmp_path / "b.omap"), saved[0]))
    for name in ("keyframes", "landmarks", "scan_depths"):
        assert again[name].tobytes() == before[name].tobytes()
