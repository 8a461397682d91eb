"""Measured depth, the split at the floor and the grid, on rendered rooms with a network whose faults are known."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image

from omega_core import Reconstructor, Settings, State
from omega_core.dense.fusion import Fusion, confirmed
from omega_core.dense.grid import FREE, OCCUPIED, UNKNOWN, occupancy
from omega_core.dense.metres import with_floor
from omega_core.dense.obstacles import Split
from omega_core.dense.views import DepthView
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.depth_views import compare_depth
from omega_core.geometry.floor import Floor
from omega_core.geometry.pose_buffer import PoseBuffer
from omega_core.map import file as map_file
from omega_core.map.depth import KeyframeDepth, compressed
from tests import worlds
from tests.worlds import Oracle, World, mounted, play
from training.rendering import paths, places
from training.rendering.raycast import BOX

BOX_AT = np.array([0.9, 0.3])


@cache
def hall(box=None):
    """A sideways stroll that faces a wall 3 m away, with or without a 30 cm box at that place."""
    pen = places.empty_room(np.random.default_rng(4), (2.0, 3.0))
    if box:
        pen.solid(BOX, (*box, 0.15), (0.15, 0.15, 0.15), (0.9, 0.1, 0.1, 3, 1.0, 0.5))
    origins = np.linspace([-1, -0.6, 0.8], [-1, 0.3, 0.8], 10)
    return worlds.film(pen.scene, paths.looking(origins, paths.heading(np.zeros(10), -0.3)))


def joined(*parts):
    return World(np.concatenate([part.poses for part in parts]), [each for part in parts for each in part.pictures])


def bent(prediction):
    """Up to 20% off, in waves too short for the landmarks to follow."""
    rows, columns = np.indices(prediction.depth.shape)
    waves = 0.2 * np.sin(columns / 20) * np.cos(rows / 25)
    return replace(
        prediction, depth=prediction.depth * np.exp(waves, dtype=np.float32), confidence=prediction.confidence / 2
    )


def errors(result, picture):
    true = cv2.resize(picture.depth, result.depth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return np.abs(np.log(result.depth / true))


def grid_of(snapshot):
    fusion = Fusion(100_000)
    return occupancy(snapshot, 0, fusion.cloud(snapshot, 0).points, fusion.voxel, Settings.robot_height)


def cell(grid, x, y):
    """At a place in the hall. The map starts under the first camera."""
    return grid.cells[grid.index(np.array([x + 1, y + 0.6]))]


def test_parallax_undoes_the_networks_errors_in_motion_and_at_rest_and_the_noise_says_how_well():
    world = hall().pick([*range(10), 9, 9, 9])
    results = play(mounted(world), Oracle(world, spoil=bent))[1]
    first, moving, resting = (errors(results[i], world.pictures[i]) for i in (0, 9, 12))
    assert np.nanmean(first) > 0.06
    assert max(np.nanmean(moving), np.nanmean(resting)) < 0.015
    assert np.isfinite(resting).mean() > 0.85
    low, high = np.quantile(results[12].noise, [0.25, 0.7])
    assert np.nanmean(resting[results[12].noise > high]) > 2 * np.nanmean(resting[results[12].noise < low])


def test_a_box_that_has_just_appeared_or_is_moving_is_an_obstacle_at_once():
    spots = [(0.9, 0.3), (0.8, 0.1), (0.7, -0.1)]
    world = joined(hall(), *(hall(spot).pick([9]) for spot in spots))
    results = play(mounted(world), Oracle(world))[1]
    for result, spot in zip(results[9:], [None, *spots], strict=True):
        split = Split.of(result.camera, result.depth, result.noise, result.floor)
        points = tf.apply(world.poses[9], split.points[split.obstacles])
        points = points[points[:, 0] < 1.8]
        assert len(points) > 500 if spot else not len(points)
        assert not spot or np.abs(points[:, :2] - spot).max() < 0.25


def test_a_bent_floor_is_levelled_and_a_low_platform_is_not_taken_for_it():
    floor = Floor(hall().poses[0, 2, :3], 0.8)
    true, noise = floor.depth(worlds.CAMERA, (96, 128))[20:], np.full((96, 128), 0.04, np.float32)

    def after(factor):
        depth = np.vstack([np.full((20, 128), 5, np.float32), true * np.float32(factor)])
        return np.median(with_floor(worlds.CAMERA, depth, noise, floor)[20:] / true)

    assert after(0.94) == pytest.approx(1, abs=0.01)
    assert after(0.8) == pytest.approx(0.8, abs=0.01)


def test_with_no_mount_the_floor_is_found_in_the_map():
    world = hall()

    def prepare(reconstructor):
        reconstructor.odometry = PoseBuffer.of(world.stamps, world.poses)

    floor = play(world.frames, Oracle(world), prepare)[1][-1].floor
    np.testing.assert_allclose(floor.up, world.poses[-1, 2, :3], atol=0.003)
    assert floor.height == pytest.approx(0.8, abs=0.01)


def test_the_grid_gains_and_loses_a_box_while_the_robot_is_parked_and_is_saved_so(tmp_path):
    empty, boxed = hall(), hall(tuple(BOX_AT))
    world = joined(boxed, empty.pick([9] * 2), boxed.pick([9] * 2), empty.pick([9] * 2))
    reconstructor, grids = Reconstructor(Settings(), Oracle(world)), []
    for index, frame in enumerate(mounted(world)):
        reconstructor.process(frame)
        grids += [grid_of(reconstructor.session.snapshot)] * (index in (9, 11, 13, 15))
    reconstructor.save_map(tmp_path / "a.omap")
    grids.append(grid_of(map_file.load(tmp_path / "a.omap")[0]))
    face = [BOX_AT + np.array([-0.125, aside]) for aside in (-0.1, 0, 0.1)]  # its top is seen at a glancing angle
    assert [{cell(grid, *at) for at in face} for grid in grids] == [{OCCUPIED}, {FREE}, {OCCUPIED}, {FREE}, {FREE}]
    assert [cell(grid, *BOX_AT) == FREE for grid in grids] == [False, True, False, True, True]
    np.testing.assert_array_equal(grids[3].cells, grids[4].cells)
    for grid in grids:
        assert [cell(grid, x, 0) for x in (-1.5, 0.3, 2.6)] == [UNKNOWN, FREE, UNKNOWN]
        assert np.abs(grid.centres(OCCUPIED)[:, 0].max() - 3) < 0.15


@pytest.mark.parametrize("zone", [1, 24])
def test_a_hint_corrects_the_shape_as_well_as_the_scale(zone):
    world = hall().pick([0, 0])
    reconstructor = Reconstructor(Settings(), Oracle(world, spoil=bent))
    hint = cv2.resize(world.pictures[0].depth, None, fx=1 / zone, fy=1 / zone, interpolation=cv2.INTER_LINEAR)
    reconstructor.add_depth_hint(int(world.stamps[0]), hint)
    missed = errors(reconstructor.process(world.frames[0]), world.pictures[0])
    assert np.nanmean(missed) < (0.005 if zone == 1 else 0.04)


def test_what_shows_no_parallax_gets_no_depth():
    """Clouds, where the network has guessed a wall."""
    world, clouds = (
        hall().pick(range(10)),
        cv2.resize(np.random.default_rng(0).integers(120, 255, (14, 64, 3), np.uint8), (384, 70)),
    )
    world.pictures = [replace(each, image=np.vstack([clouds, each.image[70:]])) for each in world.pictures]
    depth = play(world.frames, Oracle(world))[1][-1].depth
    assert np.isfinite(depth[:40]).mean() < 0.01
    assert np.isfinite(depth[60:]).mean() > 0.9


def test_a_doubtful_frame_has_no_floor_to_split_at():
    world = hall().pick(range(6))
    frames = mounted(world)
    veiled = frames[5].image.copy()
    veiled[:, 70:] = 128
    results = play([*frames[:5], replace(frames[5], image=veiled)], Oracle(world))[1]
    assert results[4].floor and results[5].estimate.state is not State.TRACKING and results[5].floor is None


def test_the_scan_is_level_and_says_what_it_does_not_know():
    picture, pose = hall(tuple(BOX_AT)).pictures[9], hall().poses[9]
    depth = np.where(np.arange(384) < 60, np.float32(np.nan), picture.depth)
    scan = Split.of(worlds.CAMERA, depth, np.full_like(depth, 0.02), Floor(pose[2, :3], 0.8)).scan(worlds.CAMERA, 1.5)
    bearings = np.linspace(scan.first, -scan.first, len(scan.ranges))
    np.testing.assert_allclose((pose @ scan.camera_from_scan)[:3, :3], np.eye(3), atol=1e-9)
    assert np.isnan(scan.ranges[bearings > 0.5]).all()
    np.testing.assert_allclose(scan.ranges[np.abs(bearings) < 0.05], 1.75, atol=0.02)
    wall = np.abs(bearings + 0.3) < 0.1
    np.testing.assert_allclose(scan.ranges[wall] * np.cos(bearings[wall]), 3, atol=0.06)


@pytest.mark.parametrize("radial", [0, -0.1])
def test_comparing_depth_projects_and_samples_as_the_camera_does(radial):
    rng, camera = np.random.default_rng(0), Pinhole(320, 240, 250.0, 260.0, radial)
    depth, other = rng.uniform(1, 3, (30, 40)).astype(np.float32), rng.uniform(1, 3, (48, 64)).astype(np.float32)
    move = tf.from_step(rng.normal(0, 0.1, 7))
    found, there = compare_depth(camera, depth, move, other), tf.apply(move, camera.unproject(depth))
    pixels = camera.project(there)
    want = np.where(camera.contains(pixels), np.log(camera.sample(other, pixels) / there[..., 2]), np.nan)
    np.testing.assert_allclose(found.gaps, want, atol=1e-5)


def test_the_saved_grid_reads_as_map_server_reads_it(omega, refused, tmp_path, engines):
    folder = hall(tuple(BOX_AT)).save(tmp_path / "hall")
    arguments = "--camera", folder / "intrinsics.txt", "--odometry", folder / "groundtruth.txt", "--save", "grid"
    assert omega("reconstruct", folder, "--out", tmp_path / "out", *arguments)[0] == 0
    assert "needs metres" in refused("reconstruct", folder, "--out", tmp_path / "other", "--save", "grid")
    about = yaml.safe_load((tmp_path / "out/grid.yaml").read_text())
    darkness = 1 - np.asarray(Image.open(tmp_path / "out" / about["image"]))[::-1] / 255
    cells = np.select([darkness > about["occupied_thresh"], darkness < about["free_thresh"]], [OCCUPIED, FREE], UNKNOWN)

    def at(x, y):
        column, row = ((np.array([x + 1, y + 0.6]) - about["origin"][:2]) / about["resolution"]).astype(int)
        return cells[row, column]

    assert [at(*BOX_AT), at(0.9, -0.4), at(-1.5, 0)] == [OCCUPIED, FREE, UNKNOWN]
    assert omega("reconstruct", folder, "--out", tmp_path / "low", *arguments, "--robot-height", 0.2)[0] == 0
    low = np.asarray(Image.open(tmp_path / "low/grid.pgm"))
    assert 0 < np.count_nonzero(low == 0) < np.count_nonzero(cells == OCCUPIED)


def test_depth_is_still_confirmed_once_its_distortion_is_taken_out():
    camera, wall = Pinhole(128, 96, 120.0, 120.0, radial=0.1), np.ones((96, 128), np.float32)
    jpeg = compressed(np.full((96, 128, 3), 128, np.uint8))
    views = [
        DepthView(
            KeyframeDepth.of(np.eye(4), jpeg, wall, 0.02 * wall, wall[0], 0).undistorted(camera),
            tf.compose(np.eye(3), np.array([x, 0, 0])),
        )
        for x in (0, -0.3, 0.3)
    ]
    assert np.isfinite(confirmed(replace(camera, radial=0.0), views[0], views)).mean() > 0.85
