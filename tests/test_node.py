"""The real node, in a process of its own, over DDS."""

import os
import signal
import subprocess
import sys
from array import array
from dataclasses import asdict, replace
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
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image, PointField
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from omega_core.frame import SECOND, Frame
from omega_core.geometry import transforms as tf
from omega_core.io import messages
from omega_core.io.calibration import read_calibration
from omega_core.io.messages import stamp_of
from omega_core.io.registers import read_registers
from omega_core.io.sources import open_footage
from omega_core.offline.evaluation import Truth
from omega_ros.cameras import camera_info
from omega_ros.clouds import cloud_from_message
from omega_ros.harness import CAMERA_FRAME, Harness
from omega_ros.headers import header, time_message
from omega_ros.images import image_message
from omega_ros.outputs import TOPICS
from omega_ros.parameters import NodeSettings
from omega_ros.poses import pose_message, transform_message
from omega_ros.registers import to_array
from tests import worlds
from tests.bags import write_bag
from tests.conftest import shared
from tests.test_decoding import COLOURS, encode

pytestmark = pytest.mark.usefixtures("engines")
ROOT = Path(__file__).parents[1]


class Rig(Harness):
    def up(self, *topics, ros_args=(), **parameters):
        self.log = self.enter_context((self.folder / "node.log").open("wb"))
        self.process = self.start(ros_args, self.log, map_folder=self.folder / "maps", **parameters)
        self.listen("status", "registers", *topics)
        self.large = [topic for topic in topics if topic.startswith(("depth/", "pointcloud", "motion_mask"))]
        self.wait_until_ready()

    def step(self, frames, settle=0.2):
        """One frame at a time, each after the network's answer to the last."""
        for frame in frames:
            count = len(self.received["registers"])
            self.send(frame)
            self.wait(lambda count=count: len(self.received["registers"]) > count, "registers")
        for topic in self.large:  # DDS may have to send a large message again
            self.wait(lambda topic=topic: frames[-1].stamp in map(stamp_of, self.received[topic][-1:]), topic)
        self.spin(settle)

    def call(self, kind, name, /, **fields):
        client = self.node.create_client(kind, f"/omega/{name}")
        assert client.wait_for_service(20)
        answer = client.call_async(kind.Request(**fields))
        self.wait(answer.done, name)
        return answer.result()

    def last(self, topic):
        return self.received[topic][-1]

    def logged(self):
        return (self.folder / "node.log").read_text()


@pytest.fixture
def rig(tmp_path, request):
    with Rig(getattr(request, "param", 10)) as rig:
        rig.folder = tmp_path
        yield rig
    assert "Traceback" not in (rig.logged() if hasattr(rig, "log") else "")


def matrix(message):
    return messages.decode_pose(message.pose.position, message.pose.orientation)


def edges(rig):
    return {
        (edge.header.frame_id, edge.child_frame_id) for message in rig.received["/tf"] for edge in message.transforms
    }


def test_real_footage_at_camera_rate(rig):
    folder = shared("data/sequences/tum_fr1_xyz")
    frames = list(open_footage(folder, read_calibration(folder / "intrinsics.txt")).frames)
    rig.up("pose", "pointcloud", "depth/image")
    rig.step(frames[:1])
    rig.play(frames[1:], 30)
    rig.spin(1)
    for topic in ("pose", "pointcloud", "depth/image", "registers"):
        stamps = [stamp_of(message) for message in rig.received[topic]]
        assert stamps == sorted(set(stamps))
        assert set(stamps) <= {frame.stamp for frame in frames}
        assert stamps[-1] > frames[-15].stamp
    assert Truth(folder).error({stamp_of(message): matrix(message) for message in rig.received["pose"]}) < 0.025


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
    mount = tf.from_step(np.array([0.3, 0, 0.8, 0, 0.15, 0])) @ tf.BODY_FROM_OPTICAL
    odom = rig.node.create_publisher(Odometry, "/omega/odom", 10)
    static = rig.node.create_publisher(
        TFMessage, "/tf_static", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    )
    static.publish(TFMessage(transforms=[transform_message(header(0, "base_link"), CAMERA_FRAME, mount)]))
    rig.wait(odom.get_subscription_count, "the odom subscription")
    rig.spin(0.5)
    for frame, pose in zip(world.frames, world.poses, strict=True):
        message = Odometry(header=header(frame.stamp, "odom"), child_frame_id="base_link")
        message.pose.pose = pose_message(message.header, pose @ tf.invert(mount)).pose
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
    assert edges(rig) == {("omega_map", "omega_camera"), (CAMERA_FRAME, "omega_map"), (CAMERA_FRAME, "omega_odom")}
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
    assert edges(rig) == {("map", "omega_camera"), ("map", "odom"), (CAMERA_FRAME, "omega_odom")}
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


def test_bad_frames_are_counted_and_the_next_good_one_works(rig):
    frames = worlds.drive().frames
    rig.up("pointcloud", "depth/color")
    rig.step(frames[:3])
    for changes in [{"step": 10}, {"step": 11}, {"data": array("B")}, {"width": 0}, {"encoding": "32FC1"}, {}]:
        message = image_message(header(frames[3 if changes else 1].stamp, CAMERA_FRAME), frames[3].image)
        for name, value in changes.items():
            setattr(message, name, value)
        rig.images.publish(message)
        rig.spin(0.05)
    rig.step(frames[3:4])
    assert (rig.last("status").state, rig.last("status").dropped, rig.last("status").epoch) == ("tracking", 6, 0)
    assert rig.logged().count("rows of 1152 bytes") == 1
    assert "'32FC1' is a depth image" in rig.logged()
    rig.step([replace(frames[4], image=0 * frames[4].image)])
    assert (rig.last("status").state, stamp_of(rig.last("status"))) == ("lost", frames[4].stamp)
    assert rig.last("pointcloud").width == 0
    assert rig.last("pointcloud").row_step == 0
    assert len(rig.last("pointcloud").fields) == 4
    rig.step(frames[5:6])
    assert (rig.last("status").state, rig.last("status").epoch) == ("tracking", 0)
    for index, encoding in enumerate(["yuv422_yuy2", "bayer_rggb16", "nv12", "bgra8"]):
        rows = np.pad(encode(encoding).reshape(len(encode(encoding)), -1).view(np.uint8), ((0, 0), (0, 6)))
        head = header(frames[10 + index].stamp, CAMERA_FRAME)
        count = len(rig.received["depth/color"])
        rig.images.publish(
            Image(
                header=head,
                width=128,
                height=96,
                encoding=encoding,
                step=rows.shape[1],
                data=array("B", rows.tobytes()),
            )
        )
        rig.wait(lambda count=count: len(rig.received["depth/color"]) > count, encoding)
        np.testing.assert_allclose(
            messages.decode_image(rig.last("depth/color"))[48::96, 64::128].astype(int), COLOURS, atol=3
        )
    assert rig.last("status").epoch == 1


def test_calibration_that_is_absent_invalid_contradictory_and_late(rig):
    frames = [replace(frame, calibration=None) for frame in worlds.drive().frames[:5]]
    seen = []
    rig.up()
    rig.hold(frames[0], lambda: rig.received["registers"])
    zeros, wide, good = (camera_info(header(0, ""), worlds.LENS) for _ in range(3))
    zeros.k, zeros.p, wide.width = np.zeros(9), np.zeros(12), 512
    for info in (zeros, wide, good):
        rig.infos.publish(info)
        rig.spin(0.2)
        rig.step([replace(frames[0], stamp=rig.now())])
        seen.append((rig.last("status").intrinsics, rig.last("status").state, rig.last("status").epoch))
    assert seen == [("guessed", "degraded", 0)] * 2 + [("calibrated", "tracking", 1)]
    assert all(
        words in rig.logged()
        for words in ("nothing has come", "neither K nor P", "for 512x288 images, but they are 384x288")
    )


def test_a_compressed_topic_with_no_stamps(rig):
    publisher = rig.node.create_publisher(CompressedImage, "/camera/image_raw/compressed", 10)
    rig.log = rig.enter_context((rig.folder / "node.log").open("wb"))
    rig.start(log=rig.log, image="/camera/image_raw/compressed")
    rig.listen("status", "pose")
    data = array("B", cv2.imencode(".jpg", worlds.drive().frames[0].image)[1].tobytes())
    start = rig.now()
    rig.infos.publish(camera_info(header(0, ""), worlds.LENS))

    def published():
        rig.infos.publish(camera_info(header(0, ""), worlds.LENS))
        publisher.publish(CompressedImage(format="jpeg", data=data))
        rig.spin(0.1)
        return len(rig.received["pose"]) > 5

    rig.wait(published, "poses")
    assert all(start < stamp_of(message) < rig.now() for message in rig.received["pose"])
    assert (rig.last("status").intrinsics, rig.logged().count("time of receipt")) == ("calibrated", 1)


@pytest.mark.parametrize("rig", [qos_profile_sensor_data], indirect=True)
def test_a_best_effort_camera(rig):
    rig.up()
    rig.spin(0.5)
    rig.step(worlds.drive().frames[:10])
    assert rig.last("status").state == "tracking"


def test_a_silent_topic_is_named_with_those_that_exist_and_status_recovers(rig):
    rig.node.create_publisher(Image, "/webcam/image", 1)
    frames = worlds.drive().frames
    rig.up("/diagnostics")
    rig.step(frames[:2])
    rig.wait(lambda: rig.last("status").state == "stale", "a stale status")
    assert "no images on /camera/image_raw, which has 1 publisher(s)" in rig.logged()
    assert rig.last("status").reason.endswith("image topics: /camera/image_raw, /webcam/image")
    rig.step(frames[2:3])
    assert rig.last("status").state == "tracking"


def test_a_looping_bag_under_a_fast_clock_repeats_itself(rig):
    clock = rig.node.create_publisher(Clock, "/clock", 10)
    frames = worlds.drive().frames[:12]
    rig.node.create_timer(
        0.001, lambda: clock.publish(Clock(clock=time_message(frames[len(rig.received["registers"]) % 12].stamp)))
    )
    rig.up("pose", "/diagnostics", use_sim_time=True)
    rig.step(frames * 3)
    poses = np.array([matrix(message) for message in rig.received["pose"]]).reshape(3, 12, 4, 4)
    np.testing.assert_allclose(poses[2], poses[0], atol=1e-9)
    assert [message.epoch for message in rig.received["registers"]] == [0] * 12 + [1] * 12 + [2] * 12
    assert rig.received["/diagnostics"]


def test_live_registers_equal_offline_ones_and_nothing_crosses_a_reset(rig, clip, omega):
    bag = write_bag(rig.folder / "bag", clip[::2])
    options = ["--save", "registers", "--window-rule", "stamps", "--window", 8, "--window-period", 0.2]
    assert omega("reconstruct", bag, "--out", rig.folder, *options)[0] == 0
    stored = read_registers(rig.folder / "registers.omega")
    frames = list(open_footage(bag).frames)
    offline = {int(record["stamp"]): record for record in stored.records}
    rig.up(window_rule="stamps", window_period=0.2)
    rig.step(frames[:1])
    rig.play(frames[1:20], 15)
    assert rig.call(Trigger, "reset").success
    before = len(rig.received["registers"])
    rig.play(frames[20:], 15)
    rig.spin(1)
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
    assert rig.last("status").state == "tracking"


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


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_inference_or_a_build_exits_cleanly(rig, clip, number, monkeypatch):
    import psutil

    monkeypatch.setenv("OMEGA_CACHE", str(rig.folder))
    rig.up()
    rig.hold(clip[0], lambda: rig.received["registers"])
    builders = psutil.Process(rig.process.pid).children()
    rig.play((Frame(rig.now(), frame.image, frame.calibration) for frame in clip[:5]), 30)
    rig.process.send_signal(number)
    assert rig.process.wait(20) == 0
    assert builders
    assert not any(builder.is_running() for builder in builders)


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


def test_the_demo(tmp_path):
    said = subprocess.check_output([sys.executable, "-m", "omega_core", "demo", "--out", tmp_path], text=True)
    assert "registers are (16, 768)" in said
    assert min((tmp_path / name).stat().st_size for name in ("cloud.ply", "report.html")) > 100_000
