"""What robots and people really film, through `omega reconstruct` with the bundled model."""

import json
from dataclasses import dataclass, replace

import cv2
import numpy as np
import pytest
from PIL import Image

from omega_core.geometry import transforms as tf
from omega_core.io.tables import read_trajectory
from omega_core.map import file as map_file
from omega_core.offline.metrics import aligned_errors
from tests import worlds
from tests.bags import write_bag
from tests.files import SAVED, keep_as_people_do, write_phone_video
from tests.worlds import Oracle, World, drive, straight
from training.rendering import paths, places

pytestmark = pytest.mark.usefixtures("engines")
INTRINSICS = ("--intrinsics", "300,300,191.5,143.5")


@dataclass
class Written:
    poses: np.ndarray
    depths: list
    report: dict

    def each(self, name):
        return [frame[name] for frame in self.report["frames"]]


@pytest.fixture
def reconstruct(omega, tmp_path):
    def run(footage, *options):
        if isinstance(footage, World):
            footage, options = footage.save(tmp_path / "footage"), (*INTRINSICS, "--save", "depth", *options)
        out = tmp_path / "out"
        assert omega("reconstruct", footage, "--out", out, *options)[0] == 0
        depths = [np.load(path) for path in sorted(out.glob("depth/*"), key=lambda path: float(path.stem))]
        return Written(
            read_trajectory(out / "trajectory.txt")[1], depths, json.loads((out / "report.json").read_text())
        )

    return run


def repainted(world, paint):
    pictures = [replace(picture, image=paint(index, picture.image)) for index, picture in enumerate(world.pictures)]
    return World(world.poses, pictures)


def metres_per_unit(world, written):
    pairs = zip(world.pictures, written.depths, strict=True)
    return np.array([np.nanmedian(cv2.resize(picture.depth, depth.shape[::-1]) / depth) for picture, depth in pairs])


def test_parked_while_someone_walks_past(reconstruct):
    poses, scene = straight().poses[[*range(10), *[10] * 60]], worlds.room(straight().poses, seed=5)
    places.add_walker(scene, np.random.default_rng(1), np.array([-0.6, -2.9]), np.array([0, 0.9]))
    world = worlds.film(scene, poses)
    assert max(picture.moving.mean() for picture in world.pictures) > 0.12
    rng = np.random.default_rng(0)  # with no sensor's noise, a dead stop is a frozen picture
    written = reconstruct(repainted(world, lambda _, image: image | rng.integers(0, 2, image.shape, np.uint8)))
    scales, parked = metres_per_unit(world, written)[10:], tf.invert(written.poses[10]) @ written.poses[10:]
    assert set(written.each("state")) == {"tracking"}
    assert scales[0] * tf.length(parked).max() < 0.01
    assert tf.angle(parked).max() < np.radians(0.2)
    assert scales[-1] == pytest.approx(scales[0], rel=0.01)


def test_turning_on_the_spot_holds_position_and_scale(reconstruct):
    poses = paths.looking(np.tile([0.0, 0, 1], (70, 1)), paths.heading(np.linspace(0, 4, 70), -0.2))
    world = worlds.film(worlds.room(poses), poses)
    written = reconstruct(world)
    scales = metres_per_unit(world, written)
    assert scales[0] * tf.length(written.poses).max() < 0.05
    assert np.ptp(np.log(scales)) < 0.15


@pytest.mark.parametrize("blank", ["covered", "white wall", "high gain"])
def test_a_blank_frame_is_lost_at_once_and_tracking_returns(reconstruct, blank):
    rng, wall = np.random.default_rng(0), 235 - 40 * np.linspace(-1, 1, 384)[:, None] ** 2
    level, noise = {"covered": (8, 3), "white wall": (wall, 3), "high gain": (70, 30)}[blank]
    nothing = (level + rng.normal(0, noise, (13, 288, 384, 3))).clip(0, 255).astype(np.uint8)
    world = repainted(straight(), lambda index, image: nothing[index - 15] if 15 <= index < 28 else image)
    written = reconstruct(world)
    assert written.each("state")[14:28] == ["tracking"] + ["lost"] * 13
    assert all("blank" in reason for reason in written.each("reason")[15:28])
    assert (written.each("state")[-1], written.each("epoch")[-1], len(written.depths)) == ("tracking", 0, 27)
    assert aligned_errors(written.poses, np.delete(world.poses, range(15, 28), 0))[0].max() < 0.02 * world.length


def test_a_masked_gripper_is_neither_tracked_nor_published(reconstruct, tmp_path):
    mask = np.full((288, 384), 255, np.uint8)
    mask[150:] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    gripper = cv2.resize(np.random.default_rng(0).integers(0, 255, (36, 48, 3), np.uint8), (384, 288))
    world = repainted(straight(), lambda _, image: np.where(mask[..., None], image, gripper))
    written = reconstruct(world, "--mask", tmp_path / "mask.png")
    assert aligned_errors(written.poses, world.poses)[0].max() < 0.01 * world.length
    assert all(np.isnan(depth[100:]).all() and np.isfinite(depth[:99]).mean() > 0.6 for depth in written.depths)


@pytest.mark.parametrize("path", ["a straight line", "a flat floor"])
def test_a_random_unit_for_each_window_leaves_the_trajectory_right(reconstruct, monkeypatch, path):
    origins = np.linspace([-2.5, 0, 1.2], [0.5, 0, 1.2], 40)
    over_the_floor = paths.looking(origins, paths.heading(np.linspace(0, 0.5, 40), -1.2))
    world = straight() if path == "a straight line" else worlds.film(worlds.floor(), over_the_floor)
    monkeypatch.setattr("omega_core.reconstructor.Network", lambda settings: Oracle(world))
    written = reconstruct(world)
    errors, scale = aligned_errors(written.poses, world.poses)
    assert set(written.each("state")) == {"tracking"}
    assert errors.max() < 0.003 * world.length
    np.testing.assert_allclose(metres_per_unit(world, written), scale, rtol=0.02)


@pytest.mark.parametrize("source", [("--odom-topic", "/odom"), ("--odom-frame", "odom")])
def test_a_bag_gives_metres_from_its_own_odometry(reconstruct, tmp_path, source):
    world = drive().pick(range(30))
    written = reconstruct(write_bag(tmp_path / "bag", world.frames, world=world), *source)
    assert (written.report["scale_source"], written.report["up_source"]) == ("odom", "mount")
    assert aligned_errors(written.poses, world.poses)[1] == pytest.approx(1, abs=0.02)


def test_odometry_that_a_bag_cannot_give_gets_one_line(refused, tmp_path):
    world = drive().pick(range(3))
    bag = write_bag(tmp_path / "bag", world.frames, world=world)
    for option, value, words in [
        ("--odom-topic", "/wheels", "has no topic /wheels"),
        ("--odom-topic", "/pose", "not nav_msgs/msg/Odometry"),
        ("--odom-frame", "world", "nothing on /tf"),
    ]:
        assert words in refused("reconstruct", bag, "--out", tmp_path, option, value)
    assert "needs a bag" in refused(
        "reconstruct", world.save(tmp_path / "tum"), "--out", tmp_path, "--odom-frame", "odom"
    )


def test_a_calibration_that_changes_in_a_bag_begins_an_epoch(reconstruct, tmp_path):
    frames = drive().frames[:8]
    zoomed = [
        replace(f, image=f.image[36:-36, 96:-96].copy(), calibration=replace(f.calibration, cx=95.5, cy=107.5))
        for f in frames[4:]
    ]
    written = reconstruct(write_bag(tmp_path / "bag", frames[:6] + zoomed[2:]), "--save", "map")
    assert written.each("epoch") == [0] * 6 + [1] * 2
    assert map_file.load(tmp_path / "out/map.omap")[0].camera.size == (384, 288)
    assert written.report["intrinsics"] == "calibrated"


def test_one_invalid_calibration_in_a_bag_costs_nothing(reconstruct, tmp_path):
    frames, odd = drive().frames[:5], replace(worlds.LENS)
    object.__setattr__(odd, "fx", np.inf)
    written = reconstruct(write_bag(tmp_path / "bag", [*frames[:2], replace(frames[2], calibration=odd), *frames[3:]]))
    assert (written.each("epoch"), written.each("state")) == ([0] * 5, ["tracking"] * 5)


def test_photos_as_people_keep_them_give_the_same_poses(reconstruct, tmp_path):
    images = [picture.image for picture in drive().pictures[:30:6]]
    clean, kept = tmp_path / "clean", tmp_path / "kept"
    clean.mkdir(), kept.mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(clean / f"{number}.png")
    keep_as_people_do(kept, images)
    want, got = (reconstruct(folder, *INTRINSICS).poses for folder in (clean, kept))
    assert tf.angle(tf.invert(want) @ got).max() < np.radians(1)
    assert aligned_errors(got, want)[0].max() < 0.02 * tf.length(want).max()


def test_a_phone_video_gives_the_same_poses_however_it_was_held(reconstruct, tmp_path):
    images = [picture.image for picture in drive().pictures[:15]]
    videos = (write_phone_video(tmp_path / f"{degrees}.MOV", images, degrees) for degrees in (0, -90))
    want, got = (reconstruct(video, *INTRINSICS).poses for video in videos)
    assert tf.angle(tf.invert(want) @ got).max() < np.radians(1)
    assert aligned_errors(got, want)[0].max() < 0.02 * tf.length(want).max()


def test_lists_and_calibrations_as_people_save_them_give_the_same_poses(reconstruct, tmp_path):
    folder = drive().pick(range(15)).save(tmp_path / "drive")
    (folder / "camera.yaml").write_text("width: 384\nheight: 288\nk: [300, 0, 191.5, 0, 300, 143.5, 0, 0, 1]\n")
    options = "--camera", folder / "camera.yaml", "--odometry", folder / "groundtruth.txt"
    clean = reconstruct(folder, *options)
    for name in ("rgb.txt", "groundtruth.txt", "camera.yaml"):
        text = (folder / name).read_text().replace(" ", "," if name.endswith("txt") else " ")
        (folder / name).write_bytes(SAVED["windows"](SAVED["blank lines"](text)).encode())
    assert clean.report["scale_source"] == "odom"
    np.testing.assert_array_equal(reconstruct(folder, *options).poses, clean.poses)
