"""Cameras as their drivers really publish them, through the real node."""

import os
from array import array
from dataclasses import replace
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

pytest.importorskip("omega_ros.msg")

from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, PointCloud2, RegionOfInterest
from std_srvs.srv import Trigger

from omega_core.frame import Frame
from omega_core.geometry.camera import Calibration
from omega_core.io import messages
from omega_core.io.messages import stamp_of
from omega_ros import transport
from omega_ros.cameras import camera_info
from omega_ros.clouds import cloud_from_message
from omega_ros.harness import CAMERA_FRAME
from omega_ros.headers import header, time_message
from omega_ros.images import image_message
from omega_ros.matched import MatchedSubscription, SensorSubscription
from tests import worlds
from tests.bags import encoded
from tests.charts import CHART, COLOURS, NAMES, YUV, encode, image
from tests.rig import matrix
from tests.test_geometry import LENSES, centroid, dot

pytestmark = pytest.mark.usefixtures("engines")


def shown(rig, message, publisher=None):
    """The picture that the node makes of a message, and the matrix that it publishes for that picture."""
    message.header = header(stamp := rig.now(), CAMERA_FRAME)
    (publisher or rig.images).publish(message)
    topics = ("depth/color", "depth/camera_info")
    rig.wait(lambda: all(stamp in map(stamp_of, rig.received[topic][-1:]) for topic in topics), "the picture")
    return messages.decode_image(rig.last("depth/color")), rig.last("depth/camera_info").k.reshape(3, 3)


def as_message(fields):
    return Image(**vars(fields) | {"data": array("B", fields.data), "is_bigendian": int(fields.is_bigendian)})


def calibrate(rig, lens, **changes):
    info = camera_info(header(0, ""), lens)
    for name, value in changes.items():
        setattr(info, name, value)
    rig.infos.publish(info)
    rig.spin(0.2)


def miss(rig, size, pixel, ray):
    """By how many pixels a dot is off where the published camera puts its ray."""
    picture, k = shown(rig, image_message(header(0, ""), dot(size, pixel, size[0] / 100)))
    assert rig.last("status").intrinsics == "calibrated"
    return np.linalg.norm(centroid(picture) - (k @ ray)[:2])


def test_every_encoding_keeps_its_colours_whatever_the_padding_and_byte_order(rig):
    rig.up("depth/color", "depth/camera_info")
    calibrate(rig, Calibration(110, 110, 63.5, 47.5, size=(128, 96)))
    grey = cv2.cvtColor(CHART, cv2.COLOR_RGB2GRAY)
    colour = {name: encode(name) for name in [name + bits for name in NAMES for bits in ("8", "16")] + YUV}
    for name, rows in (colour | {"mono8": grey, "mono16": grey * np.uint16(257)}).items():
        packed, padded = (shown(rig, as_message(image(name, rows, *layout)))[0] for layout in ((), (7, True)))
        want = COLOURS if name in colour else np.dstack([grey[24::48, 32::64]] * 3)
        np.testing.assert_allclose(packed[48::96, 64::128].astype(int), want, atol=3, err_msg=name)
        np.testing.assert_array_equal(padded, packed, err_msg=name)


def test_compressed_red_stays_red_and_corrupt_frames_are_dropped(rig):
    publisher = rig.node.create_publisher(CompressedImage, "/camera/image_raw/compressed", 10)
    rig.up("depth/color", "depth/camera_info", image="/camera/image_raw/compressed", wait=False)
    rig.wait(lambda: publisher.get_subscription_count() and rig.infos.get_subscription_count(), "the node")
    rig.spin(0.5)
    calibrate(rig, Calibration(110, 110, 63.5, 47.5, size=(128, 96)))
    formats = {"jpeg": ".jpg", "png": ".png", "": ".jpg", "rgb8; jpeg compressed bgr8": ".jpg"}
    for count, (name, suffix) in enumerate(formats.items(), 1):
        data = array("B", cv2.imencode(suffix, CHART[..., ::-1])[1].tobytes())
        publisher.publish(CompressedImage(header=header(rig.now(), ""), format=name, data=data[: len(data) // 2]))
        picture = shown(rig, CompressedImage(format=name, data=data), publisher)[0]
        np.testing.assert_allclose(picture[48::96, 64::128].astype(int), COLOURS, atol=4)
        rig.wait(lambda count=count: rig.last("status").dropped == count, "the corrupt frame to be counted")


def test_whichever_matrix_is_valid_is_used_and_a_new_one_begins_an_epoch(rig):
    rig.up("depth/color", "depth/camera_info")
    gaps = [{"k": np.zeros(9)}, {"k": np.full(9, np.nan)}, {"r": np.zeros(9), "p": np.zeros(12)}, {"d": []}]
    for epoch, changes in enumerate(gaps):
        lens, ray = Calibration(400 + 40 * epoch, 400 + 40 * epoch, 330, 235, size=(640, 480)), np.array([0.4, -0.3, 1])
        calibrate(rig, lens, **changes)
        assert miss(rig, lens.size, lens.project(ray)[0], ray) < 0.5
        assert rig.last("status").epoch == epoch


def test_binning_a_region_and_a_scaled_image_keep_a_point_in_place(rig):
    rig.up("depth/color", "depth/camera_info")
    sensor, ray = Calibration(1000, 1010, 650, 470, size=(1280, 960)), np.array([0.15, -0.1, 1])
    for binning, (x, y, width, height) in [(2, (0, 0, 0, 0)), (1, (300, 200, 800, 600)), (2, (200, 120, 960, 720))]:
        region = RegionOfInterest(x_offset=x, y_offset=y, width=width, height=height)
        calibrate(rig, sensor, binning_x=binning, binning_y=binning, roi=region)
        size = (width or 1280) // binning, (height or 960) // binning
        assert miss(rig, size, (sensor.project(ray)[0] - (x, y) + 0.5) / binning - 0.5, ray) < 0.5
    calibrate(rig, sensor)
    assert miss(rig, (320, 240), (sensor.project(ray)[0] + 0.5) / 4 - 0.5, ray) < 0.5
    assert rig.last("status").epoch == 3


@pytest.mark.parametrize(("model", "size"), list(zip(LENSES, [(640, 480), (900, 300), (640, 480)], strict=True)))
def test_any_lens_gives_a_centred_pinhole_a_flat_floor_and_a_nan_border(rig, model, size):
    rig.up("depth/color", "depth/camera_info", "depth/image", "pointcloud", backend="torch")
    lens = Calibration(450, 460, 0.65 * size[0], 0.45 * size[1], LENSES[model], model, size)
    calibrate(rig, lens)
    for ray in np.array([[0.35, 0.2, 1], [-0.5, -0.2, 1]]):
        assert miss(rig, size, lens.project(ray)[0], ray) < 0.5
    assert rig.call(Trigger, "reset").success
    rig.step([Frame(rig.now(), worlds.floor_through(lens))])
    depth, k = messages.decode_depth(rig.last("depth/image")), rig.last("depth/camera_info").k.reshape(3, 3)
    np.testing.assert_allclose(k[:2, 2], (np.array(depth.shape[::-1]) - 1) / 2)
    y, x = np.indices(depth.shape).reshape(2, -1)
    raw = lens.project(np.c_[x, y, np.ones(len(x))] @ np.linalg.inv(k).T)
    outside = ((raw < -1) | (raw > size)).any(1)
    assert outside.any()
    assert np.isnan(depth.ravel()[outside]).all()
    points = cloud_from_message(rig.last("pointcloud")).points
    spreads = np.linalg.svd(points - points.mean(0), compute_uv=False)
    assert len(points) > 0.5 * depth.size
    assert spreads[2] < 0.08 * spreads[1]


def test_a_fisheyes_latched_calibration_from_before_the_start_is_used_from_the_first_frame(rig):
    rig.node.destroy_publisher(rig.infos)
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    rig.infos = rig.node.create_publisher(CameraInfo, "/camera/camera_info", latched)
    lens, ray = (
        Calibration(450, 460, 330, 235, LENSES["equidistant"], "equidistant", (640, 480)),
        np.array([0.4, 0.3, 1]),
    )
    calibrate(rig, lens, distortion_model="fisheye", d=[*lens.distortion, 0.0])
    rig.up("depth/color", "depth/camera_info")
    assert miss(rig, lens.size, lens.project(ray)[0], ray) < 0.5
    assert rig.last("status").epoch == 0


def test_a_wrong_topic_name_is_reported_beside_the_right_one(rig):
    rig.up(image="/camera/image", wait=False)
    rig.wait(lambda: rig.received["status"] and rig.last("status").state == "stale", "a stale status")
    said = "no images on /camera/image, which has 0 publisher(s); image topics: /camera/image_raw"
    assert rig.last("status").reason == said
    assert said in rig.logged()


def test_stamps_that_repeat_or_go_back_a_little_are_dropped_and_counted(rig):
    frames = worlds.drive().frames
    rig.up("pose")
    for index in range(3, 8):
        rig.step(frames[index : index + 1], settle=0)
        rig.send(frames[index - index % 3])
    rig.step(frames[8:9])
    assert [stamp_of(message) for message in rig.received["pose"]] == [frame.stamp for frame in frames[3:9]]
    assert (rig.last("status").dropped, rig.last("status").epoch) == (5, 0)


def test_an_odd_stamp_or_camera_info_does_not_cost_the_map(rig):
    frames, invalid = worlds.drive().frames, camera_info(header(0, ""), worlds.LENS)
    invalid.k, invalid.p = np.zeros(9), np.zeros(12)
    rig.up("pose")
    rig.step(frames[:3])
    for index, seconds in ((3, -1), (5, 1000)):
        rig.send(replace(frames[index], stamp=frames[index].stamp + seconds * 10**9))
        rig.step(frames[index + 1 : index + 2])
    rig.infos.publish(invalid)
    rig.spin(0.2)
    rig.step([replace(frames[7], calibration=None), replace(frames[8], calibration=replace(worlds.LENS, fx=301.8))])
    status = rig.last("status")
    assert (status.state, status.intrinsics, status.epoch, status.dropped) == ("tracking", "calibrated", 0, 2)
    assert len(rig.received["pose"]) == 7


def test_bad_frames_are_counted_and_the_next_good_one_works(rig):
    frames = worlds.drive().frames
    rig.up("pointcloud", "depth/color")
    rig.step(frames[:3])
    for changes in [
        {"step": 10},
        {"step": 11},
        {"data": array("B")},
        {"width": 0},
        {"encoding": "32FC1"},
        {"encoding": "hsv"},
        {},
    ]:
        message = image_message(header(frames[3 if changes else 1].stamp, CAMERA_FRAME), frames[3].image)
        for name, value in changes.items():
            setattr(message, name, value)
        rig.images.publish(message)
        rig.spin(0.05)
    rig.step(frames[3:4])
    assert (rig.last("status").state, rig.last("status").dropped, rig.last("status").epoch) == ("tracking", 7, 0)
    assert rig.logged().count("rows of 1152 bytes") == 1
    assert "'32FC1' is a depth image" in rig.logged()
    assert "'hsv' is not supported" in rig.logged()
    rig.step([replace(frames[4], image=0 * frames[4].image)])
    assert (rig.last("status").state, stamp_of(rig.last("status"))) == ("lost", frames[4].stamp)
    assert rig.last("pointcloud").width == 0
    assert rig.last("pointcloud").row_step == 0
    assert len(rig.last("pointcloud").fields) == 4
    rig.step(frames[5:6])
    assert (rig.last("status").state, rig.last("status").epoch) == ("tracking", 0)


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
    rig.up("pose", image="/camera/image_raw/compressed", wait=False)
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


def test_h264_is_tracked_from_a_key_frame_and_not_after_a_lost_packet(rig):
    publisher = rig.node.create_publisher(CompressedImage, "/camera/image_raw/compressed", 30)
    rig.up("pose", image="/camera/image_raw/compressed", wait=False)
    rig.wait(lambda: publisher.get_subscription_count() and rig.infos.get_subscription_count(), "the node")
    rig.spin(0.5)
    frames = worlds.drive().frames[:16]
    rig.infos.publish(camera_info(header(0, ""), worlds.LENS))
    for packet in encoded([frame.image for frame in frames], "libx264", "keyint=4:bframes=0"):
        head, data = header(frames[packet.pts].stamp, ""), array("B", bytes(packet))
        if packet.pts not in (0, 10):
            publisher.publish(CompressedImage(header=head, format="h264", data=data))
        rig.spin(0.3 if packet.pts < 4 else 0.1)
        if packet.pts == 4:
            rig.wait(lambda: rig.received["pose"], "the first pose")
    rig.wait(lambda: stamp_of(rig.last("pose")) == frames[-1].stamp, "the last pose")
    assert [worlds.index_of(stamp_of(pose)) for pose in rig.received["pose"]] == [4, 5, 6, 7, 8, 9, 12, 13, 14, 15]
    assert (rig.last("status").state, rig.last("status").intrinsics) == ("tracking", "calibrated")


def test_a_fast_sensor_is_not_held_to_the_rate_of_the_images(rig):
    order, imu = [], rig.node.create_publisher(Imu, "/imu", 100)
    MatchedSubscription(rig.node, Image, rig.images.topic_name, lambda _: order.append("image"), 4)
    SensorSubscription(rig.node, Imu, "/imu", lambda _: order.append("imu"), 100)
    rig.wait(lambda: imu.get_subscription_count() and rig.images.get_subscription_count(), "both to be matched")
    rig.spin(0.3)
    for publisher, message in [(imu, Imu())] * 40 + [(rig.images, Image())] * 4:  # while the node is busy
        publisher.publish(message)
    rig.wait(lambda: len(order) == 44, "every message")
    assert order[-3:] == ["image"] * 3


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


@pytest.mark.parametrize("rig", [qos_profile_sensor_data, 10], ids=["best-effort", "reliable"], indirect=True)
@pytest.mark.parametrize("camera_first", [True, False])
def test_no_frame_or_cloud_is_lost_whatever_the_reliability(rig, clip, camera_first):
    qos, clouds = rig.images.qos_profile, []
    if qos == qos_profile_sensor_data and transport.receive_buffer() < transport.LEAST_BUFFER:
        pytest.skip(f"needs `{transport.CURE}`")
    if not camera_first:
        for publisher in (rig.images, rig.infos):
            rig.node.destroy_publisher(publisher)
    rig.up(wait=False)
    rig.node.create_subscription(PointCloud2, "/omega/pointcloud", clouds.append, qos_profile_sensor_data)
    rig.wait(lambda: rig.received["status"], "the node")
    if not camera_first:
        rig.create_camera(qos)
    rig.hold(clip[0], lambda: clouds and rig.last("status").intrinsics == "calibrated")
    rig.spin(0.5)
    for frame in clip[:30]:
        rig.send(replace(frame, stamp=(stamp := rig.now())))
        rig.wait(lambda stamp=stamp: stamp_of(clouds[-1]) == stamp, "the frame's cloud", seconds=10)
    assert rig.last("status").state == "tracking"
    assert len(clouds[-1].data) > 512 << 10  # more than Fast DDS's default shared memory holds


def test_localhost_only_and_the_users_own_dds_profile_are_respected(monkeypatch):
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    with transport.large_messages():
        profile = ElementTree.parse(os.environ[transport.VARIABLE])
    assert [address.text for address in profile.iterfind(".//{*}interfaceWhiteList/*")] == ["127.0.0.1"]
    assert transport.VARIABLE not in os.environ
    monkeypatch.setenv(transport.VARIABLE, "mine.xml")
    with transport.large_messages():
        assert os.environ[transport.VARIABLE] == "mine.xml"
