"""Photographs in any order, from any cameras, through `omega reconstruct`."""

import json
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from omega_core import Reconstructor, State, open_footage
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.io.tables import read_listing, read_trajectory
from omega_core.map import file as map_file
from omega_core.offline import metrics
from omega_core.offline.evaluation import Truth
from omega_core.offline.photos.run import is_a_set
from tests import worlds
from tests.conftest import shared
from training.rendering import sequence

pytestmark = pytest.mark.usefixtures("engines")
INTRINSICS = ("--intrinsics", "300,300,191.5,143.5")


@pytest.fixture
def placed(omega, tmp_path):
    def run(images, *options):
        for number, image in enumerate(images):
            image.save(tmp_path / f"{number}.jpg", quality=97, exif=image.getexif())
        status, _, warned = omega("reconstruct", tmp_path, "--out", tmp_path / "out", *options)
        assert status == 0, warned
        report = json.loads((tmp_path / "out/report.json").read_text())
        return read_trajectory(tmp_path / "out/trajectory_final.txt")[1], report

    return run


def pictures(world):
    return [Image.fromarray(picture.image) for picture in world.pictures]


@pytest.mark.parametrize("indices", [[0, 12], [18, 0, 36, 6, 30, 12, 24]])
def test_any_order(placed, indices):
    world = worlds.drive().pick(indices)
    poses = placed(pictures(world), *INTRINSICS)[0]
    rotation, direction = metrics.pair_errors(poses, world.poses)
    assert rotation.max() < 1
    assert np.median(direction) < 3


def test_a_stray_photograph_is_named_and_the_rest_give_metres_and_a_map(placed, tmp_path):
    world, stray = worlds.drive().pick(range(0, 24, 4)), worlds.straight().pick([0])
    options = "--camera-height", 0.8, "--save", "map,depth"
    poses, report = placed([*pictures(stray), *pictures(world)], *INTRINSICS, *options)
    assert [(frame["file"], frame["state"]) for frame in report["frames"][:2]] == [
        ("0.jpg", "lost"),
        ("1.jpg", "tracking"),
    ]
    assert "Could not be placed: 0.jpg." in report["warnings"]
    assert metrics.aligned_errors(poses, world.poses)[1] == pytest.approx(1, abs=0.08)
    depth = np.load(tmp_path / "out/depth/0.100000.npy")
    assert np.nanmedian(depth / cv2.resize(world.pictures[0].depth, depth.shape[::-1])) == pytest.approx(1, abs=0.08)
    reconstructor = Reconstructor()
    reconstructor.load_map(tmp_path / "out/map.omap")
    estimate = reconstructor.process(worlds.drive().frames[8]).estimate
    assert estimate.state is State.TRACKING
    assert tf.length(tf.invert(estimate.pose) @ poses[2]) < 0.02


def test_each_has_its_own_size_orientation_and_focal_length(placed):
    poses, images = worlds.drive().poses[:24:3], []
    cameras = [Pinhole(512, 384, 400, 400), Pinhole(384, 512, 400, 400), Pinhole(600, 400, 620, 620)] * 3
    for camera, pose in zip(cameras, poses, strict=False):
        images += pictures(worlds.World(poses, sequence.film(worlds.room(worlds.drive().poses), camera, pose[None])))
        tags = images[-1].getexif().get_ifd(ExifTags.IFD.Exif)
        tags[ExifTags.Base.FocalLengthIn35mmFilm] = round(43.27 * camera.fx / math.hypot(*camera.size))
    got, report = placed(images, "--backend", "torch")
    assert metrics.pair_errors(got, poses)[0].max() < 0.5
    for camera, frame in zip(cameras, report["frames"], strict=False):
        lens = frame["depth_camera"]
        assert np.divide(lens["size"], lens["fx"]) == pytest.approx(np.divide(camera.size, camera.fx), rel=0.02)


def test_photographs_with_no_parallax_are_still_placed(placed):
    assert len(placed(pictures(worlds.drive().pick([0, 0, 0])), *INTRINSICS)[0]) == 3


def test_sixteen_bit_photographs_share_one_scale(omega, tmp_path):
    """Only the second, with a lamp in it, shows that the camera has 12 bits."""
    greys = [picture.image[..., 1] for picture in worlds.drive().pick([0, 4, 8]).pictures]
    for number, grey in enumerate(greys):
        deep = grey * np.uint16(4)
        deep[:2, :2] = 4095 * (number == 1)
        cv2.imwrite(str(tmp_path / f"{number}.png"), deep)
    assert omega("reconstruct", tmp_path, "--out", tmp_path / "out", *INTRINSICS, "--save", "colmap,map")[0] == 0
    exported = [cv2.imread(str(tmp_path / f"out/colmap/images/{number}.png")).mean() for number in range(3)]
    kept = [each.dense.image().mean() for each in map_file.load(tmp_path / "out/map.omap")[0].keyframes.values()]
    assert exported == pytest.approx([grey.mean() / 4 for grey in greys], rel=0.02)
    assert kept == pytest.approx(exported, rel=0.05)


def test_a_long_folder_is_a_sequence_only_if_its_names_give_the_order(tmp_path):
    footage = open_footage(worlds.drive().pick(range(90)).save(tmp_path / "drive") / "rgb")
    shuffled = [footage.files[index] for index in np.random.default_rng(0).permutation(90)]
    assert (is_a_set(footage), is_a_set(replace(footage, files=shuffled))) == (False, True)


@pytest.mark.parametrize("calibrated", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_real_castle_in_any_order(placed, calibrated):
    folder, order = shared("data/sequences/sceaux_castle"), np.random.default_rng(0).permutation(11)
    files, truth = read_listing(folder / "rgb.txt"), read_trajectory(folder / "groundtruth.txt")[1]
    options = ["--camera", folder / "intrinsics.txt"] * calibrated
    poses, report = placed([Image.open(files[i][1]) for i in order], *options)
    assert {frame["state"] for frame in report["frames"]} == {"tracking"}  # a sunlit tree hides a third of one
    assert metrics.pair_errors(poses, truth[order])[0].max() < (1 if calibrated else 0.3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "error"), [("strecha_castle", 0.06), ("strecha_fountain", 0.0033), ("middlebury_dino", 0.002)]
)
def test_real_sets(omega, name, error):
    scores = json.loads(omega("evaluate", shared(f"data/sequences/{name}"), "--json")[1])
    assert scores["states"]["tracking"] == scores["frames"]
    assert scores["ate"]["final"] < error


@pytest.mark.slow
def test_close_views_of_a_flat_desk_do_not_take_the_twin_pose(placed):
    folder = shared("data/sequences/tum_fr1_xyz")
    files, truth = read_listing(folder / "rgb.txt")[:30], Truth(folder)
    poses = placed([Image.open(path) for _, path in files], "--camera", folder / "intrinsics.txt")[0]
    assert metrics.pair_errors(poses, np.array([truth.at(stamp) for stamp, _ in files]))[0].max() < 2
