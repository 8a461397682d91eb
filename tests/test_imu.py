"""The IMU: preintegration, its residuals, what it may claim, its faults, and its ways in."""

import argparse
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from omega_core import OmegaError, State
from omega_core.cli import sensors
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.imu import GRAVITY, ImuBuffer
from omega_core.io.imu import IMU_TYPE, read_imu, read_mount
from omega_core.io.messages import decode_depth
from omega_core.map.keyframe import Keyframe
from omega_core.map.landmarks import SIGHTING
from omega_core.map.snapshot import Segment, Snapshot
from omega_core.mapping import imu_fit, wheels
from omega_core.mapping.config import MAPPING
from omega_core.mapping.inertial import InertialChain, InertialState
from omega_core.mapping.links import Links
from omega_core.stamps import SECOND
from omega_core.tracking.config import TRACKING
from tests import bags, flights, worlds
from tests.bags import write_bag
from tests.conftest import shared
from tests.flights import BIASES, MOUNT, flight
from tests.worlds import Oracle, play

ASKEW = tf.from_step(np.array([1, 2, 3, 0.3, -0.2, 0.5, np.log(0.2)]))
"""map_from_world: a fifth of the size, and not level."""


def fitted(path=flights.weaving, imu=None):
    """An IMU fitted to keyframes 0.3 s apart, whose poses have half a millimetre of noise."""
    times, rng = np.arange(20) * 0.3, np.random.default_rng(0)
    poses = tf.rigid_part(ASKEW @ path(times) @ tf.from_step(rng.normal(0, [5e-4] * 3 + [2e-4] * 3, (20, 6))))
    stamps, unseen = SECOND + np.round(times * SECOND).astype(int), np.empty(0, SIGHTING)
    keyframes = {i: Keyframe(i, int(stamps[i]), poses[i], unseen, 0.6, 0) for i in range(20)}
    snapshot = Snapshot(Pinhole(64, 48, 50, 50), keyframes=keyframes, segments=(Segment(),))
    for _ in range(3):
        snapshot = imu_fit.with_spans(snapshot, snapshot.members(0), imu or flights.imu(path))
        snapshot = replace(snapshot, trust=imu_fit.gyro_checked(snapshot.members(0), snapshot.trust))
    return imu_fit.aligned(snapshot, snapshot.members(0), False) if snapshot.trust.gyro else (snapshot, None)


def spoiled(gain=1.0, delay=0.0, kept=slice(None), mount=MOUNT):
    stamps, samples = flights.felt(flights.weaving)
    return ImuBuffer.of(stamps[kept] + round(delay * SECOND), (samples * np.resize(gain, 2).repeat(3))[kept], mount)


def test_preintegration_gives_the_true_motion_and_corrects_for_biases():
    imu, (start, end) = flights.imu(noise=0), (1.0, 1.7)
    felt = imu.integrate(round((1 + start) * SECOND), round((1 + end) * SECOND), np.zeros(6))
    poses = flights.weaving(np.add.outer([start, end], [-1e-4, 0, 1e-4]).ravel()).reshape(2, 3, 4, 4)
    places, first = tf.apply(poses, imu.lever), poses[0, 1, :3, :3]
    speeds, fall = (places[:, 2] - places[:, 0]) / 2e-4, np.array([0, 0, GRAVITY * 0.7])
    want = [speeds[1] - speeds[0] + fall, places[1, 1] - places[0, 1] - 0.7 * speeds[0] + 0.35 * fall] @ first
    np.testing.assert_allclose(felt.turn, first.T @ poses[1, 1, :3, :3], atol=2e-5)
    np.testing.assert_allclose(felt.change, want.ravel(), atol=2e-4)
    again = imu.integrate(round((1 + start) * SECOND), round((1 + end) * SECOND), BIASES / 10)
    for got, exact in zip(felt.corrected(BIASES / 10), (again.turn, again.change), strict=True):
        np.testing.assert_allclose(got, exact, atol=5e-5)


@pytest.mark.parametrize("sensor", ["turns", "pushes", "wheels"])
def test_the_jacobians_of_the_links(sensor):
    rng, keyframes = np.random.default_rng(1), fitted()[0].members(0)[:4]
    keyframes = [replace(k, odometry=k.pose @ tf.from_step(rng.normal(0, 1e-4, 6))) for k in keyframes]
    chain, poses = InertialChain(keyframes, 4), np.array([keyframe.pose for keyframe in keyframes])
    state = InertialState.of(keyframes, poses[0, :3, :3] @ keyframes[0].inertial.up, 0.2)

    def linearised(step):
        links, at = Links(4, 6, chain.size), poses @ tf.from_step(step[:24].reshape(4, 6))
        add = links.add
        links.add = lambda errors, white, blocks, robust=False: add(errors, 0 * white + np.eye(white.shape[1]), blocks)
        if sensor == "wheels":
            wheels.Steps(keyframes).add_to(links, at, np.ones(3, bool))
        else:
            getattr(chain, f"add_{sensor}")(links, at, state.stepped(step[24:]))
        return links.normal()

    step = rng.normal(0, 1e-6, 24 + chain.size)
    (hessian, before), after = linearised(0 * step), linearised(step)[1]
    np.testing.assert_allclose(after - before, hessian @ step, atol=0.01 * np.abs(after - before).max())


@pytest.mark.parametrize(
    "fault",
    [{}, {"delay": 0.04}, {"delay": -0.06}, {"kept": np.r_[:400, 500:900, 930:1500]}, {"kept": slice(0, None, 4)}],
)
def test_it_gives_scale_up_biases_and_its_delay(fault):
    snapshot, fit = fitted(imu=spoiled(**fault))
    assert np.exp(fit.log_factor) == pytest.approx(5, rel=0.006)
    assert fit.noise < 0.01
    assert fit.up @ tf.rigid_part(ASKEW)[:3, 2] > np.cos(np.radians(0.4))
    assert snapshot.trust.imu_delay / SECOND == pytest.approx(fault.get("delay", 0), abs=0.001)
    np.testing.assert_allclose(snapshot.trust.biases[:3], BIASES[:3] @ MOUNT[:3, :3], atol=0.001)


@pytest.mark.parametrize("path", [flights.steady, lambda seconds: flights.steady(0 * seconds)], ids=["steady", "rest"])
def test_it_claims_no_scale_that_the_motion_does_not_show(path):
    snapshot, fit = fitted(path)
    assert fit is None or fit.noise > 2 * MAPPING.sure_scale
    assert not snapshot.trust.imu_fault


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"gain": (180 / np.pi, 1)}, "degrees"),
        ({"gain": (1, -1)}, "+9.81 upwards"),
        ({"mount": MOUNT @ tf.BODY_FROM_OPTICAL}, "mount is 120° off"),
        ({"mount": MOUNT @ tf.from_step(np.radians([0, 0, 0, 0, 0, 30]))}, "mount is 30° off"),
        ({"delay": 0.45}, "the IMU"),
    ],
)
def test_a_wrong_unit_or_mount_is_named(fault, words):
    snapshot, fit = fitted(imu=spoiled(**fault))
    assert fit is None
    assert words in snapshot.trust.imu_fault


def fly(imu, frames=None):
    return play(frames or flight().frames, Oracle(flight()), lambda reconstructor: setattr(reconstructor, "imu", imu))[
        0
    ]


def test_it_gives_metres_and_carries_the_pose_through_a_dark_second():
    world = flight()
    frames = [replace(f, image=0 * f.image) if 32 <= i < 42 else f for i, f in enumerate(world.frames)]
    estimates = [entry.estimate for entry in fly(flights.imu(), frames).entries]
    assert "not in metres yet" in estimates[3].reason
    assert [estimate.metric for estimate in estimates].index(True) < 30
    assert {(e.state, e.reason.split(":")[0]) for e in estimates[32:42]} == {
        (State.DEGRADED, "the IMU carries the pose")
    }
    last = estimates[-1]
    assert (last.state, last.scale_source, last.up_source, last.epoch) == (State.TRACKING, "imu", "imu", 1)
    got = tf.invert(estimates[30].pose) @ np.array([estimate.pose for estimate in estimates[30:]])
    assert tf.length(tf.invert(got) @ tf.invert(world.poses[30]) @ world.poses[30:]).max() < 0.03
    np.testing.assert_allclose(last.pose[2, :3], world.poses[-1, 2, :3], atol=0.015)


@pytest.mark.parametrize(
    ("fault", "state", "words"),
    [
        ({"gain": (1, 0)}, State.TRACKING, "a gyro alone gives none"),
        ({"gain": (1, 1 / GRAVITY)}, State.DEGRADED, "must be in m/s²"),
        ({"delay": 1000}, State.DEGRADED, "another clock"),
    ],
)
def test_the_status_says_why_it_gives_no_metres(fault, state, words):
    last = fly(spoiled(**fault), flight().frames[:18]).entries[-1].estimate
    assert (last.state, last.metric) == (state, False)
    assert words in last.reason


@pytest.mark.parametrize(("roll", "first", "last"), [(0, "imu", "imu"), (30, "imu", "camera"), (90, "floor", "floor")])
def test_up_by_a_wrong_mount_is_refused_or_taken_back(roll, first, last, monkeypatch):
    monkeypatch.setattr("omega_core.tracking.sensors.TRACKING", replace(TRACKING, at_rest=(9, 9)))
    entries = fly(spoiled(mount=MOUNT @ tf.from_step(np.radians([0, 0, 0, 0, 0, roll]))), flight().frames[:30]).entries
    assert (entries[0].estimate.up_source, entries[-1].estimate.up_source) == (first, last)


def test_its_files_are_read_as_people_save_them(tmp_path):
    (path := tmp_path / "imu.csv").write_text(
        "#timestamp [ns],w_x\n1403638537577829377,1,2,3,4,5,6\r\n1403638537582829568,0,0,0,0,0,9"
    )
    assert read_imu(path)[0][0] == 1403638537577829377
    path.write_text("\ufefftime wx wy wz\n0.005 1 2 3\n0.010 1 2 3\n")
    assert [column.tolist() for column in read_imu(path)] == [[5_000_000, 10_000_000], [[1, 2, 3, 0, 0, 0]] * 2]
    path.write_text("1 2 3 4 5\n2 2 3 4 5\n")
    with pytest.raises(OmegaError, match="line 1: expected a stamp"):
        read_imu(path)
    np.savetxt(path, MOUNT[:3], header="imu_from_camera")
    np.testing.assert_allclose(read_mount(path), MOUNT, atol=1e-9)
    for wrong, words in (
        (MOUNT.T, "last row"),
        (MOUNT @ tf.scaling(2), "rotation"),
        (MOUNT * [1, 1, 1, 1e3], "last row"),
    ):
        np.savetxt(path, wrong)
        with pytest.raises(OmegaError, match=words):
            read_mount(path)


@pytest.mark.slow
def test_a_real_drone(omega):
    folder = shared("data/sequences/euroc_mh05")
    files = "--imu", folder / "imu.csv", "--imu-from-camera", folder / "imu_from_camera.txt"
    scores = json.loads(omega("evaluate", folder, "--quick", "--json", *files)[1])
    assert scores["metric_after"] < 3
    assert abs(scores["final_scale_error"]) < 0.02
    assert scores["up_error"] < 1
    assert scores["unscaled_error"] < 0.08


@pytest.mark.usefixtures("engines")
def test_the_node_takes_an_imu_and_a_frame_that_has_x_forward(rig, monkeypatch):
    from geometry_msgs.msg import Vector3
    from sensor_msgs.msg import Imu
    from tf2_msgs.msg import TFMessage

    from omega_ros import harness
    from omega_ros.headers import header
    from omega_ros.poses import transform_message
    from omega_ros.scale_input import STATIC_TF

    monkeypatch.setattr(harness, "CAMERA_FRAME", "camera_link")
    mounts = {"camera_link": np.eye(4), "imu": tf.BODY_FROM_OPTICAL @ tf.invert(MOUNT)}
    edges = [transform_message(header(0, "base_link"), name, mount) for name, mount in mounts.items()]
    rig.node.create_publisher(TFMessage, "/tf_static", STATIC_TF).publish(TFMessage(transforms=edges))
    imu, static = rig.node.create_publisher(Imu, "/omega/imu", 400), []
    rig.node.create_subscription(TFMessage, "/tf_static", lambda message: static.extend(message.transforms), STATIC_TF)
    rig.up("depth/image")
    rig.wait(imu.get_subscription_count, "the imu subscription")
    stamps, samples = flights.felt(flights.weaving)
    for frame in flight().frames[:26]:
        for row in np.flatnonzero((frame.stamp - SECOND // 10 < stamps) & (stamps <= frame.stamp)):
            rate, force = (Vector3(x=x, y=y, z=z) for x, y, z in samples[row].reshape(2, 3).tolist())
            imu.publish(Imu(header=header(int(stamps[row]), "imu"), angular_velocity=rate, linear_acceleration=force))
        rig.spin(0.05)
        rig.step([frame], settle=0)
    status, depth = rig.last("status"), rig.last("depth/image")
    assert (status.state, status.scale_source, status.up_source) == ("tracking", "imu", "imu")
    assert (static[-1].header.frame_id, static[-1].child_frame_id) == ("camera_link", depth.header.frame_id)
    assert np.nanmedian(decode_depth(depth)) == pytest.approx(np.median(flight().pictures[25].depth), rel=0.1)


def test_a_bag_gives_its_imu_its_mount_and_a_ground_robots_floor(tmp_path):
    store, world = get_typestore(Stores.ROS2_HUMBLE), worlds.drive().pick(range(2))
    write_bag(tmp_path / "plain", world.frames, world=world)

    def make(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    def header(frame, nanoseconds=0):
        return make("std_msgs/Header", make("builtin_interfaces/Time", 6, nanoseconds), frame)

    def vector(*values):
        return make("geometry_msgs/Vector3", *values)

    turn, unknown = make("geometry_msgs/Quaternion", *tf.quaternion(MOUNT)), np.zeros(9)
    mount = make("geometry_msgs/Transform", vector(*MOUNT[:3, 3]), turn)
    static = make("tf2_msgs/TFMessage", [make("geometry_msgs/TransformStamped", header("imu"), "base_link", mount)])
    samples = [
        make("sensor_msgs/Imu", header("imu", at), turn, unknown, vector(0, 0, 1), unknown, vector(0, 0, 9), unknown)
        for at in (0, 5_000_000)
    ]
    with rosbag2.Reader(tmp_path / "plain") as reader, rosbag2.Writer(tmp_path / "bag", version=8) as bag:
        kinds = {each.topic: each.msgtype for each in reader.connections} | {"/imu": IMU_TYPE}
        topics = {topic: bag.add_connection(topic, kind, typestore=store) for topic, kind in kinds.items()}
        for connection, received, raw in reader.messages():
            bag.write(topics[connection.topic], received, raw)
        for topic, message in (("/tf_static", static), *(("/imu", sample) for sample in samples)):
            bag.write(topics[topic], 10**10, store.serialize_cdr(message, message.__msgtype__))
    parser, given = argparse.ArgumentParser(), SimpleNamespace()
    sensors.add_arguments(parser)
    known = argparse.Namespace(input=tmp_path / "bag", topic="/cam/image_raw", camera=None)
    beside = sensors.Sensors(parser.parse_args(["--imu-topic", "/imu", "--odom-topic", "/odom"], known))
    frames = list(beside.feeding(given, world.frames))
    np.testing.assert_allclose(given.imu.imu_from_camera, MOUNT @ bags.MOUNT, atol=1e-9)
    assert len(given.imu) == 2
    assert frames[0].floor.height == pytest.approx(0.8)
