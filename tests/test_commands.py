import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from benchmarks.accuracy.trial import Options, trial
from omega_core.demo import CLIP
from omega_core.geometry import transforms as tf
from omega_core.io.registers import read_registers
from omega_core.io.tables import read_trajectory
from omega_core.map import file as map_file
from omega_core.network.model import checkpoint
from omega_core.offline import metrics
from tests import bags, worlds
from tests.bags import write_bag
from tests.conftest import shared
from tests.files import write_phone_video

pytestmark = pytest.mark.usefixtures("engines")
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    return (
        worlds.drive().pick(range(40)).save(tmp_path_factory.mktemp("drive") / '<img src=x onerror="document.title=1">')
    )


@pytest.fixture(scope="module")
def out(sequence, tmp_path_factory, engines):
    """A run in an interpreter from which ROS cannot be imported."""
    out = tmp_path_factory.mktemp("out")
    program = "import sys; sys.modules.update(rclpy=None, omega_ros=None, training=None); import omega_core.__main__"
    options = [
        "--camera",
        sequence / "intrinsics.txt",
        "--odometry",
        sequence / "groundtruth.txt",
        "--save",
        "depth,registers,colmap,tracks,map",
    ]
    subprocess.run([sys.executable, "-c", program, "reconstruct", sequence, "--out", out, *options], check=True)
    return out


def test_trajectories_and_depth_are_in_metres_from_the_first_frame(out):
    world = worlds.drive().pick(range(40))
    for name in ("trajectory.txt", "trajectory_final.txt"):
        stamps, poses = read_trajectory(out / name)
        errors, scale = metrics.aligned_errors(poses, world.poses)
        assert stamps.tolist() == world.stamps.tolist()
        assert (errors.max(), scale) == (pytest.approx(0, abs=0.03), pytest.approx(1, abs=0.02))
    for index, name in ((0, "1.000000"), (39, "4.900000")):
        depth = np.load(out / "depth" / f"{name}.npy")
        assert np.nanmedian(depth / cv2.resize(world.pictures[index].depth, depth.shape[::-1])) == pytest.approx(
            1, abs=0.1
        )


def test_the_cloud_stands_on_the_floor(out):
    header, _, body = (out / "cloud.ply").read_bytes().partition(b"end_header\n")
    points = np.frombuffer(body, [("xyz", "<f4", 3), ("rgb", "u1", 3)])["xyz"]
    assert f"element vertex {len(points)}\n".encode() in header
    assert len(points) == json.loads((out / "report.json").read_text())["points"] > 10_000
    assert np.percentile(points[:, 2], 10) == pytest.approx(-0.8, abs=0.1)


def test_pycolmap_opens_the_model_and_it_reprojects(out):
    import pycolmap

    model = pycolmap.Reconstruction(out / "colmap/sparse/0")
    model.update_point_3d_errors()
    assert (model.num_reg_images() > 5, model.num_points3D() > 200, model.compute_mean_reprojection_error() < 0.6) == (
        True,
    ) * 3
    assert all(
        cv2.imread(str(out / "colmap/images" / image.name)).shape == (288, 384, 3) for image in model.images.values()
    )


def test_tracks_reproject(out):
    tracks = np.load(out / "tracks.npz")
    points = (
        tf.apply(tf.invert(tracks["map_from_camera"])[tracks["frame"]], tracks["points"][tracks["point"]])
        @ tracks["camera_matrix"].T
    )
    assert np.median(np.linalg.norm(points[:, :2] / points[:, 2:] - tracks["pixels"], axis=1)) < 0.5


def test_the_mesh(sequence, tmp_path, omega):
    import open3d

    assert omega("reconstruct", sequence, "--out", tmp_path, "--save", "mesh")[0] == 0
    mesh = open3d.io.read_triangle_mesh(str(tmp_path / "mesh.ply"))
    cloud = open3d.io.read_point_cloud(str(tmp_path / "cloud.ply"))
    assert len(mesh.triangles) > 5000
    assert np.median(open3d.geometry.PointCloud(mesh.vertices).compute_point_cloud_distance(cloud)) < 0.02


def test_the_report_is_self_contained_and_names_stay_text(out, sequence, tmp_path):
    page = (out / "report.html").read_text()
    assert "<img src=x" not in page
    assert "http" not in page.replace(page[page.index('application/json">') : page.index("</script>")], "")
    browser = shutil.which("chromium") or pytest.skip("needs chromium")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-first-run",
    ]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [
        f"--user-data-dir={tmp_path}",
        f"--screenshot={tmp_path / 'page.png'}",
        "--window-size=1400,900",
    ]
    shown = subprocess.run(
        [browser, *flags, "--dump-dom", (out / "report.html").as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert '<h1 id="title">omega: &lt;img src=x onerror="document.title=1"&gt;</h1>' in shown
    assert "40 of 40 frames" in shown
    assert "3.000000 s: tracking" in shown  # the first frame's depth has had no parallax
    assert (cv2.imread(str(tmp_path / "page.png"))[150:650, 50:950].max(2) > 60).mean() > 0.05


def test_evaluate_prints_scores_beside_their_baselines(sequence, omega):
    status, text, _ = omega("evaluate", sequence, "--json", "--wheel-odometry")
    scores = json.loads(text)
    ate = scores["ate"]
    assert (status, scores["placed"]) == (0, 40)
    assert ate["live"] < ate["tracks_alone"] < ate["still_camera"]
    assert ate["live"] < min(ate["network_alone"], ate["straight_line"]) / 3
    assert (
        scores["depth"]["per_frame"]["abs_rel"]
        < scores["depth"]["network_alone"]["abs_rel"]
        < scores["depth"]["flat"]["abs_rel"]
    )
    assert abs(scores["scale_error"]) < 0.05
    assert "straight line" in omega("evaluate", sequence, "--quick")[1]


def test_unreadable_inputs_get_one_line(tmp_path, refused):
    (tmp_path / "empty").mkdir()
    (tmp_path / "listed").mkdir()
    (tmp_path / "listed/rgb.txt").write_text("1.0 rgb/gone.png\n")
    for name in ("noise.mp4", "noise.bag", "noise.mcap", "noise.png"):
        (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(5000))
    cases = {
        "absent": "does not exist",
        "empty": "holds no images",
        "listed": "gone.png",
        "noise.mp4": "not a readable video",
    }
    for name, words in (
        cases | {"noise.bag": "not a readable bag", "noise.mcap": "not a readable bag", "noise.png": "readable"}
    ).items():
        assert words in refused("reconstruct", tmp_path / name, "--out", tmp_path / "out")
    for options, words in {
        ("--save", "splat"): "not splat",
        ("--window", "500"): "from 2 to 64",
        ("--topic", "/left"): "holds one camera",
        ("--intrinsics", "5,5,3,2"): "principal",
    }.items():
        assert words in refused("reconstruct", CLIP, "--out", tmp_path / "out", *options)
    assert "groundtruth.txt" in refused("evaluate", tmp_path / "listed")


def test_footage_that_shows_nothing_fails_and_says_why(tmp_path, refused):
    cv2.imwrite(str(tmp_path / "dark.png"), np.zeros((480, 640), np.uint8))
    assert "blank" in refused("reconstruct", tmp_path / "dark.png", "--out", tmp_path)


def test_odometry_for_other_stamps_is_not_passed_off_as_metres(sequence, tmp_path, omega):
    (tmp_path / "odometry.txt").write_text("900 0 0 0 0 0 0 1\n900.1 1 0 0 0 0 0 1\n")
    _, said, warned = omega("reconstruct", sequence, "--out", tmp_path, "--odometry", tmp_path / "odometry.txt")
    assert "arbitrary unit" in said
    assert "NOT in metres" in warned
    assert "?." not in warned


def test_a_run_says_why_its_frames_are_degraded(tmp_path, omega):
    video = write_phone_video(tmp_path / "walk.mp4", [each.image for each in worlds.drive().pictures[:3]], 0)
    assert "3 frames were degraded: the focal length is a guess" in omega("reconstruct", video, "--out", tmp_path)[2]


def test_a_run_says_that_the_calibration_is_wrong(sequence, tmp_path, omega):
    warned = omega("reconstruct", sequence, "--out", tmp_path, "--intrinsics", "240,240,191.5,143.5")[2]
    assert "the calibration is wrong" in warned


def test_a_bags_unused_odometry_is_offered(tmp_path, omega):
    world = worlds.drive().pick(range(2))
    command = "reconstruct", write_bag(tmp_path / "bag", world.frames, world=world), "--out", tmp_path / "out"
    assert "for metres, add --odom-topic /odom" in omega(*command)[2]
    assert "for metres, add" not in omega(*command, "--odom-frame", "odom")[2]


def test_a_folders_made_up_stamps_are_named_when_they_meet_a_sensors(tmp_path, omega):
    folder = worlds.drive().pick(range(3)).save(tmp_path / "drive")
    options = "--out", tmp_path / "out", "--odometry", folder / "groundtruth.txt"
    warned = omega("reconstruct", folder / "rgb", *options)[2]
    assert "are stamped 0, 0.1" in warned
    assert "are stamped 0, 0.1" not in omega("reconstruct", folder, *options)[2]


def test_a_bag_whose_images_frame_has_x_forward_says_so(tmp_path, omega, monkeypatch):
    monkeypatch.setattr(bags, "MOUNT", bags.MOUNT @ tf.invert(tf.BODY_FROM_OPTICAL))
    world = worlds.drive().pick(range(2))
    bag = write_bag(tmp_path / "bag", world.frames, world=world)
    assert "'camera' has x forward" in omega("reconstruct", bag, "--out", tmp_path / "out", "--odom-topic", "/odom")[2]


def test_files_of_format_1_still_open():
    folder = ROOT / "tests/data/format-1"
    assert checkpoint.load(folder / "tiny.safetensors").config.width == 16
    loaded, registers = map_file.load(folder / "map.omap")[0], read_registers(folder / "registers.omega")
    keyframe = loaded.keyframes[-1]
    pixels = loaded.camera.project(tf.apply(tf.invert(keyframe.pose), loaded.landmarks.points(keyframe.seen["id"])))
    assert np.median(np.abs(pixels - keyframe.seen["pixel"])) < 0.5
    assert keyframe.dense.image().shape[1::-1] == loaded.camera.size
    assert registers.records["registers"].shape == (3, 16, 32)
    assert registers.records["stamp"].tolist() == [1_000_000_000, 1_100_000_000, 1_200_000_000]


def test_bench_and_doctor(tiny, omega):
    status, text, _ = omega(
        "bench", "--model", tiny["mixed"], "--windows", 4, "--methods", "cached", "narrow", "--seconds", 0.05, "--json"
    )
    rows = json.loads(text)["rows"]
    assert (status, [row["method"] for row in rows]) == (0, ["baseline", "cached", "narrow"])
    assert rows[1]["depth_error"] < 1e-5
    assert set(rows[1]["stage_share"]) == {"encode", "fuse", "depth", "text"}
    assert "omega-small loads" in omega("doctor")[1]


def test_the_example_without_ros(sequence):
    lines = subprocess.check_output(
        [sys.executable, ROOT / "examples/without_ros.py", sequence], text=True
    ).splitlines()
    assert (len(lines), lines[-1].split()[0]) == (40, "tracking")


def evaluated(omega, name, *options):
    return json.loads(omega("evaluate", shared(f"data/sequences/{name}"), "--json", "--quick", *options)[1])


@pytest.mark.parametrize(
    ("options", "live", "final"),
    [(["--wheel-odometry"], 0.01, 0.008), pytest.param(["--uncalibrated"], 0.012, 0.009, marks=pytest.mark.slow)],
)
def test_real_hand_held_footage(omega, options, live, final):
    scores = evaluated(omega, "tum_fr1_xyz", *options)
    assert scores["states"]["tracking"] >= 0.97 * scores["frames"]
    assert scores["ate"]["live"] <= live
    assert scores["ate"]["final"] <= final
    assert scores["depth"]["one_scale"]["abs_rel"] <= 0.055
    assert scores["depth_coverage"] >= 0.88
    assert abs(scores.get("scale_error", 0)) < 0.03


@pytest.mark.parametrize(
    ("name", "live", "worst"),
    [
        ("hololens_000", 0.15, 0.4),
        ("kitti_clip1", 0.04, 0.1),
        ("kitti_clip2", 0.4, 1.2),
        pytest.param("kitti_raw_0005", 0.38, 0.8, marks=pytest.mark.slow),
        pytest.param("euroc_mh05", 0.05, 0.2, marks=pytest.mark.slow),
        pytest.param("tum_fr1_rpy", 0.025, 0.1, marks=pytest.mark.slow),
    ],
)
def test_real_walks_drives_and_flights(omega, name, live, worst):
    scores = evaluated(omega, name)
    assert (scores["placed"], scores["pieces"]) == (scores["frames"], 1)
    assert scores["states"]["tracking"] >= 0.9 * scores["frames"]
    assert scores["ate"]["live"] <= live
    assert scores["worst_tracking"] <= worst


@pytest.mark.slow
def test_the_map_of_a_real_room_leaves_its_floor_free(tmp_path):
    scores = trial(Options(tmp_path, True, False, False, False, ()), shared("data/sequences/hololens_000"), 0)
    assert (scores["blocked"] < 0.08, scores["found"] > 0.92, scores["f"] > 0.6) == (True, True, True)


def test_footage_that_is_too_hard_is_flagged(omega):
    scores = evaluated(omega, "tum_fr3_cabinet_sparse")
    assert scores["placed"] >= 3
    assert scores["ate"]["final"] < 0.06
    assert scores["states"]["tracking"] == 0
