"""The pipeline on rendered footage, with a network whose answers are exact unless a test spoils them."""

import gc
from dataclasses import replace

import cv2
import numpy as np
import pytest

from omega_core.frame import Frame
from omega_core.geometry import transforms as tf
from omega_core.io.calibration import read_calibration
from omega_core.io.sources import open_footage
from omega_core.mapping import adjustment
from omega_core.offline.metrics import rms
from omega_core.offline.run import Run
from omega_core.reconstructor import Reconstructor
from omega_core.result import State
from omega_core.settings import Settings
from omega_core.stamps import SECOND
from omega_core.tracking.image import Image
from tests import worlds
from tests.conftest import shared
from tests.worlds import Oracle, World, drive, play, straight
from training.rendering import paths, places


def states(run):
    return [entry.estimate.state for entry in run.entries]


@pytest.fixture(scope="module")
def textureless():
    """Wide steps through a room of smooth shapes."""
    poses = drive().poses[:60:5]
    world = worlds.film(worlds.room(poses), poses, [np.full((8, 8, 3), grey, np.uint8) for grey in (90, 140, 200)])
    return World(
        poses, [replace(picture, image=cv2.GaussianBlur(picture.image, (0, 0), 7)) for picture in world.pictures]
    )


def test_wide_steps_without_texture_rest_on_a_network_that_is_vouched_for(textureless):
    run, results = play(textureless.frames, Oracle(textureless, trusted=True))
    assert states(run) == [State.DEGRADED] * 12
    assert textureless.errors(run)[0].max() < 0.01 * textureless.length
    assert all(len(result.cloud.points) > 30_000 for result in results)


def test_the_same_network_is_not_believed_unless_it_is_vouched_for(textureless):
    run, results = play(textureless.frames, Oracle(textureless))
    assert State.TRACKING not in states(run)
    assert states(run).count(State.LOST) >= 10
    assert all(not len(result.cloud.points) for result in results if result.estimate.state is State.LOST)


@pytest.mark.parametrize("trusted", [False, True])
def test_random_network_cameras_cost_textured_footage_nothing(trusted):
    world, rng = drive().pick(range(0, 120, 2)), np.random.default_rng(0)
    spoilt = Oracle(
        world, trusted, lambda prediction: replace(prediction, cameras=rng.normal(size=prediction.cameras.shape))
    )
    exact, random = (play(world.frames, network)[0] for network in (Oracle(world, trusted), spoilt))
    assert len(random.placed) == len(world.poses)
    assert rms(world.errors(random)[0]) < 1.1 * rms(world.errors(exact)[0])


def test_the_focal_length_is_found_and_is_a_guess_until_then():
    world = drive().pick(range(70))
    frames = [
        replace(frame, image=cv2.resize(frame.image[36:-36, 48:-48], worlds.CAMERA.size), calibration=None)
        for frame in world.frames
    ]
    cropped = World(world.poses, [replace(picture, depth=picture.depth[36:-36, 48:-48]) for picture in world.pictures])
    run, results = play(frames, Oracle(cropped))
    first, last = results[0].estimate, results[-1].estimate
    assert first.intrinsics == "guessed"
    assert first.state == State.DEGRADED
    assert last.intrinsics == "estimated"
    assert last.state == State.TRACKING
    assert run.sessions[0].snapshot.camera.fx == pytest.approx(400, rel=0.02)


def test_a_loss_that_cannot_be_recovered_begins_an_epoch_and_a_known_place_joins_the_pieces():
    world = drive().pick([*range(30), *range(85, 180)])
    run, results = play(world.frames, Oracle(world))
    epochs = [result.estimate.epoch for result in results]
    assert states(run)[30:38] == [State.LOST] * 8
    assert results[epochs.index(1)].estimate.state is State.DEGRADED
    assert epochs[-1] == 2
    assert len(run.finish()) == 1
    assert rms(world.errors(run, final=True)[0]) < 0.05


def test_one_window_of_nan_harms_nothing_else():
    world = straight()

    def spoil(prediction):
        hit = worlds.index_of(prediction.window.newest.stamp) in (0, 12, 13)
        return replace(prediction, depth=prediction.depth * np.nan) if hit else prediction

    run, results = play(world.frames, Oracle(world, spoil=spoil))
    assert results[12].estimate.state == State.DEGRADED
    assert results[12].prediction is None
    assert len(results[12].cloud.points) == 0
    assert states(run)[14:] == [State.DEGRADED] + [State.TRACKING] * 25
    assert world.errors(run)[0].max() < 0.005 * world.length


def test_an_absurd_field_of_view_is_not_taken():
    world = straight().pick(range(3))
    network = Oracle(
        world,
        True,
        lambda p: replace(p, cameras=np.column_stack([p.cameras[:, :7], np.full((len(p.cameras), 2), 0.01)])),
    )
    results = play([replace(frame, calibration=None) for frame in world.frames], network)[1]
    assert 100 < results[0].camera.fx < 400


def test_what_moves_stays_out_of_the_map():
    poses = straight().poses
    scene = worlds.room(poses, seed=5)
    places.add_walker(scene, np.random.default_rng(1), np.array([1.8, -1.0]), np.array([0, 0.9]))
    world = worlds.film(scene, poses)
    run, results = play(world.frames, Oracle(world))
    world_from_map = poses[0] @ tf.scaling(world.errors(run)[1]) @ tf.invert(results[0].estimate.pose)

    def in_the_corridor(points):
        x, y, z = tf.apply(world_from_map, points).T
        return np.count_nonzero(
            (abs(x - 1.8) < 0.3)
            & (abs(y - 0.5) < 1.2)
            & (z > 0.3)
            & (z < 1.7)
            & (static.clearance(np.c_[x, y, z]) > 0.15)
        )

    static, piece = worlds.room(poses, seed=5), run.finish()[0]
    camera = piece.snapshot.camera
    scanned = [
        tf.apply(k.map_from_dense, camera.unproject(k.dense.depth.astype(np.float32)).reshape(-1, 3))
        for k in piece.keyframes
    ]
    seen = sum(in_the_corridor(points[np.isfinite(points[:, 0])]) for points in scanned)
    assert seen > 1500
    assert in_the_corridor(piece.cloud().points) < 0.05 * seen


def test_turning_on_the_spot_holds_position_and_scale():
    poses = paths.looking(np.tile([0.0, 0, 1], (70, 1)), paths.heading(np.linspace(0, 4, 70), -0.2))
    world = worlds.film(worlds.room(poses), poses)
    results = play(world.frames, Oracle(world))[1]
    scales = [
        np.nanmedian(cv2.resize(p.depth, (256, 192)) / r.depth) for r, p in zip(results, world.pictures, strict=True)
    ]
    assert np.ptp(np.log(scales)) < 0.02
    assert max(scales[0] * tf.length(result.estimate.pose) for result in results) < 0.04


def test_skipping_the_network_where_it_is_not_needed_changes_no_pose():
    world = straight().pick(np.arange(60) // 2)
    network = Oracle(world)
    network.rng = type("Fixed", (), {"uniform": lambda *_: 0.0})()
    sparing = Run(Reconstructor(Settings(), network))
    assert len(list(sparing.play(world.frames))) < 30
    full = play(world.frames, network)[0]
    np.testing.assert_array_equal(
        [entry.live_pose for entry in full.placed], [entry.live_pose for entry in sparing.placed]
    )


@pytest.mark.parametrize("delay", [2, 8])
def test_poses_keep_coming_while_results_arrive_late(delay):
    world = drive().pick(range(90))
    reconstructor = Reconstructor(Settings(), Oracle(world))
    pending = None
    poses = {}
    clouds = []
    for index, frame in enumerate(world.frames):
        poses[index] = reconstructor.track(frame).pose
        if index % delay == 0:
            clouds += [len(reconstructor.integrate(pending).cloud.points)] if pending else []
            pending = reconstructor.infer(reconstructor.window())
    placed = [index for index, pose in poses.items() if pose is not None]
    assert placed == list(range(delay + 1, 90))
    errors = worlds.metrics.aligned_errors(np.array([poses[index] for index in placed]), world.poses[placed])[0]
    assert rms(errors) < 0.01 * world.length
    assert min(clouds) > 30_000


@pytest.mark.parametrize("seed", range(3))
def test_footage_that_jumps_blurs_and_tears_gives_only_finite_output(seed):
    rng = np.random.default_rng(seed)
    world = drive().pick(np.cumsum(rng.choice([0, 1, 1, 2, 3, -4, 9, 50], 60)) % 180)
    spoil = [lambda x: x] * 6 + [
        lambda x: cv2.blur(x, (25, 3)),
        lambda x: np.roll(x, 99, 0),
        lambda x: x // 90,
        np.flipud,
    ]
    frames = [Frame(f.stamp, rng.choice(spoil)(f.image), f.calibration if seed else None) for f in world.frames]
    run, results = play(frames, Oracle(world, trusted=seed == 1), camera_height=0.8, max_keyframes=20)
    assert len(run.placed) > 10
    for result in results:
        assert np.isfinite(result.cloud.points).all()
        assert (
            result.estimate.pose is None
            or np.isfinite([*result.estimate.pose.flat, *result.estimate.covariance.flat]).all()
        )
    assert all(np.isfinite(piece.cloud().points).all() for piece in run.finish())


def test_the_map_is_levelled_by_the_floor():
    world = straight().pick([0])
    estimate = play(world.frames, Oracle(world))[1][0].estimate
    assert estimate.up_source == "floor"
    np.testing.assert_allclose(estimate.pose[2, :3], world.poses[0, 2, :3], atol=0.01)


def test_a_result_from_before_a_reset_is_dropped():
    world = straight()
    reconstructor = Reconstructor(Settings(), Oracle(world))
    reconstructor.track(world.frames[0])
    late = reconstructor.infer(reconstructor.window())
    reconstructor.reset()
    assert reconstructor.track(world.frames[1]).epoch == 1
    assert reconstructor.integrate(late) is None
    assert len(reconstructor.window().views) == 1


def test_a_full_map_drops_its_oldest_keyframes_and_goes_on():
    world = drive()
    run, _ = play(world.frames, Oracle(world), max_keyframes=20)
    assert len(run.placed) == 180
    assert len(run.sessions[0].snapshot.keyframes) <= 20
    assert rms(world.errors(run)[0]) < 0.01 * world.length
    whole = play(world.frames, Oracle(world))[0].finish()[0].cloud()
    np.testing.assert_allclose(np.ptp(run.finish()[0].cloud().points, axis=0), np.ptp(whole.points, axis=0), rtol=0.15)


def test_old_frames_are_let_go():
    world = straight().pick([5] * 150)
    reconstructor = Reconstructor(Settings(), Oracle(world))
    before = sum(type(thing) is Image for thing in (gc.collect(), gc.get_objects())[1])
    for frame in world.frames:
        reconstructor.process(Frame(frame.stamp, frame.image, frame.calibration))
    assert len(reconstructor.session.snapshot.keyframes) == 1
    assert sum(type(thing) is Image for thing in gc.get_objects()) - before < 10


def test_a_place_that_is_visited_again_and_again_stops_gaining_keyframes():
    folder = shared("data/sequences/tum_fr1_xyz")
    frames = list(open_footage(folder, read_calibration(folder / "intrinsics.txt")).frames)
    frames = frames[150:347:2]  # it ends where it began
    run, counts = Run(Reconstructor()), []
    for lap in range(5):
        start = lap * len(frames)
        list(run.play(replace(f, stamp=(start + i) * SECOND // 15) for i, f in enumerate(frames)))
        counts.append(len(run.sessions[0].snapshot.keyframes))
    assert len(run.placed) == 5 * len(frames)
    assert counts[4] - counts[2] <= 0.15 * counts[0]


@pytest.mark.parametrize(("stretch", "left"), [(500, 0.7), (20, 1.1)])
def test_the_last_adjustment_gains_when_whole_and_does_no_harm_in_stretches(monkeypatch, stretch, left):
    monkeypatch.setattr(adjustment, "MAPPING", replace(adjustment.MAPPING, stretch=stretch))
    world = drive()
    run = play(world.frames, Oracle(world))[0]
    before = rms(world.errors(run, final=True)[0])
    run.finish()
    assert len(run.sessions[0].snapshot.keyframes) > 40
    assert rms(world.errors(run, final=True)[0]) < left * before


def test_depth_repeats_exactly_wherever_its_arrays_lie():
    world = straight().pick(range(15))
    first, *others = ([result.depth for result in play(world.frames, Oracle(world))[1]] for _ in range(5))
    for other in others:
        np.testing.assert_array_equal(other, first)
