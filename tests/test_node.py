"""The real node's interface."""

import os
import signal
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

pytest.importorskip("omega_ros.msg")

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from nav_msgs.msg import Odometry
from omega_ros.srv import MapFile
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image, PointField
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from omega_core.geometry import transforms as tf
from omega_core.io import messages
from omega_core.io.calibration import read_calibration
from omega_core.io.messages import stamp_of
from omega_core.io.registers import read_registers
from omega_core.io.sources import open_footage
from omega_core.offline.evaluation import Truth
from omega_core.stamps import SECOND
from omega_ros.clouds import cloud_from_message
from omega_ros.harness import CAMERA_FRAME
from omega_ros.headers import header
from omega_ros.images import image_message
from omega_ros.outputs import TOPICS
from omega_ros.parameters import NodeSettings
from omega_ros.poses import pose_message, transform_message
from omega_ros.registers import to_array
from tests import worlds
from tests.bags import MOUNT, write_bag
from tests.conftest import shared
from tests.rig import edges, matrix, publish_static

pytestmark = pytest.mark.usefixtures("engines")
ROOT = Path(__file__).parents[1]


def test_real_footage_faster_than_the_network(rig):
    folder = shared("data/sequences/tum_fr1_xyz")
    frames = list(open_footage(folder, read_calibration(folder / "intrinsics.txt")).frames)
    rig.up("pose", "pointcloud", "depth/image")
    for start in range(0, len(frames), 21):
        rig.burst(frames[start : start + 21])
    for topic in ("pose", "pointcloud", "depth/image", "registers"):
        stamps = [stamp_of(message) for message in rig.received[topic]]
        assert stamps == sorted(set(stamps))
        assert set(stamps) <= {frame.stamp for frame in frames}
        assert stamps[-1] == frames[-1].stamp
    assert Truth(folder).error({stamp_of(message): matrix(message) for message in rig.received["pose"]}) < 0.02


def test_every_output_agrees_with_the_others(rig):
    world = worlds.drive().pick(range(12))
    rig.up(*(topic for topic in TOPICS if topic not in ("status", "registers")))
    rig.step(world.frames)
    rig.wait(lambda: rig.received["map"] and rig.received["path"] and rig.received["/diagnostics"], "the slow topics")
    on_grid = [
        rig.last(topic)
        for topic in ("depth/image", "depth/color", "depth/confidence", "depth/camera_info", "motion_mask")
    ]
    head, cloud = header(world.frames[-1].stamp, "omega_camera"), rig.last("pointcloud")
    assert all((message.header, message.width, message.height) == (head, 256, 192) for message in on_grid)
    assert cloud.header == head
    assert rig.last("registers").header == head
    assert cloud.is_dense
    assert [(field.name, field.offset, field.datatype) for field in cloud.fields] == [
        (n, 4 * i, PointField.FLOAT32) for i, n in enumerate(["x", "y", "z", "rgb"])
    ]
    depth = messages.decode_depth(on_grid[0])
    colour = messages.decode_image(on_grid[1])
    k = on_grid[3].k.reshape(3, 3)
    rows = np.frombuffer(cloud.data, np.float32).reshape(-1, 4)
    raw = np.frombuffer(cloud.data, np.uint8).reshape(-1, 16)
    u, v = np.round((rows[:, :3] @ k.T)[:, :2] / rows[:, 2:3]).astype(int).T
    assert len(rows) == np.isfinite(depth).sum() > 40_000
    np.testing.assert_array_equal(rows[:, 2], depth[v, u])
    np.testing.assert_array_equal(raw[:, 12:], np.c_[colour[v, u, ::-1], np.zeros(len(u))])
    assert edges(rig) == {("omega_map", "omega_camera")}
    np.testing.assert_allclose(matrix(rig.received["pose"][0])[2], [*world.poses[0, 2, :3], 0], atol=0.06)
    assert {to_array(message).shape for message in rig.received["registers"]} == {(16, 768)}
    assert not rig.last("status").metric
    assert rig.received["odometry"] == []
    assert rig.last("map").header.frame_id == "omega_map"
    assert len(cloud_from_message(rig.last("map")).points) > 5000
    assert rig.last("/diagnostics").status[0].name == "/omega/reconstruct"


def drive_with_wheels(rig, world):
    odom = rig.node.create_publisher(Odometry, "/omega/odom", 10)
    publish_static(rig, "base_link", MOUNT)
    rig.wait(odom.get_subscription_count, "the odom subscription")
    rig.spin(0.5)
    for frame, pose in zip(world.frames, world.poses, strict=True):
        message = Odometry(header=header(frame.stamp, "odom"), child_frame_id="base_link")
        message.pose.pose = pose_message(message.header, pose @ tf.invert(MOUNT)).pose
        odom.publish(message)
        rig.spin(0.01)
        rig.step([frame], settle=0)
    rig.spin(0.2)


def test_wheels_make_it_metric_and_no_frame_gets_a_second_parent(rig):
    world = worlds.drive().pick(range(30))
    rig.up("odometry", "/tf", "depth/image")
    drive_with_wheels(rig, world)
    status = rig.last("status")
    odometry = rig.last("odometry")
    depth = rig.last("depth/image")
    assert status.metric
    assert status.scale_source == "odom"
    assert status.up_source == "mount"
    assert status.epoch == 1
    assert depth.header.frame_id == CAMERA_FRAME
    assert odometry.header.frame_id == "omega_odom"
    assert odometry.child_frame_id == CAMERA_FRAME
    assert edges(rig) - {("omega_map", "omega_camera")} == {(CAMERA_FRAME, "omega_map"), (CAMERA_FRAME, "omega_odom")}
    assert np.nanmedian(
        messages.decode_depth(depth) / cv2.resize(world.pictures[-1].depth, (256, 192))
    ) == pytest.approx(1, abs=0.08)
    assert odometry.twist.twist.linear.z == pytest.approx(
        10 * (tf.invert(world.poses[-2]) @ world.poses[-1])[2, 3], rel=0.1
    )
    assert all(np.linalg.eigvalsh(part.covariance.reshape(6, 6)).min() > 0 for part in (odometry.pose, odometry.twist))


def test_map_to_odom_is_opt_in(rig):
    rig.up("/tf", publish_map_to_odom=True, map_frame="map")
    drive_with_wheels(rig, worlds.drive().pick(range(30)))
    assert edges(rig) - {("map", "omega_camera")} == {("map", "odom"), (CAMERA_FRAME, "omega_odom")}
    offsets = np.array(
        [
            [getattr(e.transform.translation, a) for a in "xyz"]
            for m in rig.received["/tf"]
            for e in m.transforms
            if e.child_frame_id == "odom"
        ]
    )
    assert np.ptp(offsets, axis=0).max() < 0.1


def test_a_depth_hint_makes_it_metric(rig):
    world = worlds.drive().pick([0] * 3)
    hints = rig.node.create_publisher(Image, "/omega/depth_hint", 10)
    rig.up()
    hints.publish(image_message(header(world.frames[0].stamp, CAMERA_FRAME), world.pictures[0].depth[::4, ::4].copy()))
    rig.spin(0.2)
    rig.step(world.frames)
    assert rig.last("status").scale_source == "depth_hint"


def test_live_registers_equal_offline_ones_and_nothing_crosses_a_reset(rig, clip, omega):
    bag = write_bag(rig.folder / "bag", clip[::2])
    options = ["--save", "registers", "--window-rule", "stamps", "--window", 8, "--window-period", 0.2]
    assert omega("reconstruct", bag, "--out", rig.folder, *options)[0] == 0
    stored = read_registers(rig.folder / "registers.omega")
    frames = list(open_footage(bag).frames)
    offline = {int(record["stamp"]): record for record in stored.records}
    rig.up(window_rule="stamps", window_period=0.2)
    for start in range(0, 20, 4):  # in bursts, so that the network skips frames on any machine
        rig.burst(frames[start : start + 4])
    assert rig.call(Trigger, "reset").success
    before = len(rig.received["registers"])
    for start in range(20, 64, 4):
        rig.burst(frames[start : start + 4])
    complete = [message for message in rig.received["registers"] if message.complete]
    assert len(complete) > 5
    for message in complete:
        record = offline[stamp_of(message)]
        assert message.fingerprint == stored.header["fingerprint"]
        assert [stamp.sec * SECOND + stamp.nanosec for stamp in message.window] == record["window"][
            : record["length"]
        ].tolist()
        np.testing.assert_allclose(to_array(message), record["registers"], atol=1e-4)
    after = [message for message in rig.received["registers"][before:] if message.epoch == 1]
    assert all(message.epoch == 1 for message in rig.received["registers"][before + 1 :])
    assert min(message.window[0].sec * SECOND + message.window[0].nanosec for message in after) >= frames[19].stamp
    assert not after[0].complete


def test_maps_are_saved_and_loaded_inside_their_folder_only(rig):
    frames = worlds.drive().frames
    rig.up("pose", "map")
    assert "no map to save" in rig.call(MapFile, "save_map").message
    rig.step(frames[:20])
    mapped = matrix(rig.received["pose"][15])
    assert rig.call(MapFile, "save_map", name="hall").success
    (rig.folder / "maps/link").symlink_to(rig.folder)
    for name in ("../escaped", str(rig.folder / "escaped"), "link/escaped"):
        assert all(
            "outside map_folder" in rig.call(MapFile, service, name=name).message
            for service in ("save_map", "load_map")
        )
    assert not list(rig.folder.glob("escaped*"))
    rig.wait(lambda: rig.received["map"], "the map")
    assert rig.call(Trigger, "reset").success
    rig.wait(lambda: rig.last("map").width == 0, "the old map to be taken down")
    assert not rig.call(MapFile, "load_map", name="absent").success
    assert rig.call(MapFile, "load_map", name="hall").success
    rig.step(frames[14:16])
    np.testing.assert_allclose(matrix(rig.last("pose")), mapped, atol=0.02)


def test_the_lifecycle_and_parameter_validation(rig):
    def change(*transitions):
        return [
            rig.call(ChangeState, "reconstruct/change_state", transition=Transition(id=number)).success
            for number in transitions
        ]

    def set_to(name, value):
        return rig.call(
            SetParameters, "reconstruct/set_parameters", parameters=[Parameter(name, value=value).to_parameter_msg()]
        ).results[0]

    rig.up(camera_height=0)
    rig.step(worlds.drive().frames[:1])
    assert "unconfigured" in set_to("window", 4).reason
    assert change(Transition.TRANSITION_DEACTIVATE, Transition.TRANSITION_CLEANUP) == [True, True]
    assert "from 2 to 64" in set_to("window", 1).reason
    assert "of type int" in set_to("window", "four").reason
    assert set_to("model", "absent").successful
    assert change(Transition.TRANSITION_CONFIGURE) == [False]
    assert set_to("model", "omega-small").successful
    assert change(Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_ACTIVATE) == [True, True]
    rig.wait_until_ready()
    rig.step(worlds.drive().frames[:2])
    assert (rig.last("status").state, rig.last("status").epoch) == ("tracking", 1)


def test_two_cameras_share_no_topic_or_frame(rig):
    rig.up("/tf")
    rig.start(["-r", "__ns:=/rear/omega"])
    rig.listen("pose", namespace="/rear/omega")
    rig.hold(worlds.drive().frames[0], lambda: len(edges(rig)) == 2)
    assert edges(rig) == {("omega_map", "omega_camera"), ("rear_omega_map", "rear_omega_camera")}
    front, rear = (
        {name for name, _ in rig.node.get_publisher_names_and_types_by_node("reconstruct", space)}
        for space in ("/omega", "/rear/omega")
    )
    assert front & rear <= {"/tf", "/diagnostics", "/rosout", "/parameter_events"}


def test_a_text_head_publishes_its_embedding(rig, tiny):
    rig.up("scene_embedding", model=tiny["mixed"], backend="torch")
    rig.step(worlds.drive().frames[:2])
    assert len(rig.last("scene_embedding").data) == 24
    assert np.linalg.norm(rig.last("scene_embedding").data) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("setting", "words"),
    [("model:=absent", "model 'absent' is not"), ("window:=1", "from 2 to 64"), ("mask:=absent.png", "absent.png")],
)
def test_a_bad_parameter_gets_one_line(rig, setting, words):
    done = subprocess.run(
        [sys.executable, "-m", "omega_core", "node", "--ros-args", "-p", setting],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert words in done.stderr


def test_the_yaml_lists_every_parameter_at_its_default(rig):
    path = ROOT / "config/omega.yaml"
    assert yaml.safe_load(path.read_text())["/**"]["ros__parameters"] == asdict(NodeSettings())
    rig.up(ros_args=["--params-file", str(path)])


def test_the_launch_file(rig, clip):
    pytest.importorskip("launch_ros")
    launch = subprocess.Popen(["ros2", "launch", "omega_ros", "reconstruct.launch.py"], start_new_session=True)
    try:
        rig.listen("pointcloud", "registers")
        rig.hold(clip[0], lambda: rig.received["pointcloud"] and rig.received["registers"])
    finally:
        os.killpg(launch.pid, signal.SIGINT)
    assert launch.wait(20) == 0


@pytest.mark.parametrize(
    ("name", "needs", "words"),
    [
        ("registers", [], "(16, 768) tokens"),
        ("cloud", ["open3d", "sensor_msgs_py"], "points in"),
        ("depth", ["cv_bridge"], "median depth"),
    ],
)
def test_the_subscriber_examples(rig, clip, name, needs, words):
    for module in needs:
        pytest.importorskip(module)
    rig.up()
    with (rig.folder / "said").open("w") as said:
        example = subprocess.Popen(
            [sys.executable, ROOT / f"examples/{name}_subscriber.py"], stdout=said, cwd=rig.folder
        )
    rig.callback(example.kill)
    rig.hold(clip[0], lambda: words in (rig.folder / "said").read_text())


def test_the_demo(tmp_path, tmp_path_factory):
    first_start = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("nothing-compiled"))}
    said = subprocess.check_output(
        [sys.executable, "-m", "omega_core", "demo", "--out", tmp_path], text=True, env=first_start
    )
    assert "registers are (16, 768)" in said
    assert min((tmp_path / name).stat().st_size for name in ("cloud.ply", "report.html")) > 100_000


def test_an_arm_gives_metres_through_tf(rig):
    world, joints = worlds.drive().pick(range(30)), rig.node.create_publisher(TFMessage, "/tf", 100)
    rig.up("depth/image", odom_frame="arm_base")
    rig.wait(lambda: joints.get_subscription_count(), "the /tf subscription")
    mount, shoulder = tf.from_step(np.random.default_rng(0).normal(0, 0.3, (2, 6)))
    publish_static(rig, "wrist", mount)
    for frame, pose in zip(world.frames, world.poses, strict=True):
        links = [
            transform_message(header(frame.stamp + SECOND, "map"), "arm_base", pose),  # above the base: not the arm's
            transform_message(header(frame.stamp, "arm_base"), "shoulder", shoulder),
            transform_message(header(frame.stamp, "shoulder"), "wrist", tf.invert(shoulder) @ pose @ tf.invert(mount)),
        ]
        joints.publish(TFMessage(transforms=links))
        rig.spin(0.01)
        rig.step([frame], settle=0)
    rig.spin(0.2)
    assert (rig.last("status").scale_source, rig.last("status").up_source) == ("odom", "mount")
    ratios = messages.decode_depth(rig.last("depth/image")) / cv2.resize(world.pictures[-1].depth, (256, 192))
    assert np.nanmedian(ratios) == pytest.approx(1, abs=0.08)


def test_depth_is_skipped_while_nobody_wants_it_and_that_changes_no_pose(rig):
    frames = worlds.drive().pick(np.arange(40) // 4).frames
    rig.up("pose", fault="log_depth")
    rig.step(frames)
    decoded = rig.logged().count("decoded depth")
    rig.listen("pointcloud")
    rig.wait_until_ready()
    rig.step(frames)
    assert decoded < 15
    assert rig.logged().count("decoded depth") == decoded + 40
    assert min(cloud.width for cloud in rig.received["pointcloud"]) > 30_000
    without, with_depth = np.array([matrix(message) for message in rig.received["pose"]]).reshape(2, 40, 4, 4)
    np.testing.assert_array_equal(without, with_depth)
