"""The real node as Nav2 sees it."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

pytest.importorskip("omega_ros.msg")

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry

from omega_core.geometry import transforms as tf
from omega_core.io.messages import decode_pose, stamp_of
from omega_core.stamps import SECOND
from omega_ros.clouds import cloud_from_message
from omega_ros.harness import CAMERA_FRAME
from omega_ros.headers import header
from omega_ros.outputs import TOPICS
from omega_ros.poses import pose_message
from tests import worlds
from tests.bags import MOUNT
from tests.rig import edges, publish_static

pytestmark = pytest.mark.usefixtures("engines")


class Base:
    """A wheeled base with its camera on `MOUNT`."""

    def __init__(self, rig, *topics, **parameters):
        self.rig, self.stamps = rig, itertools.count(SECOND, SECOND // 10)
        self.wheels = rig.node.create_publisher(Odometry, "/omega/odom", 10)
        rig.up("/tf", *topics, publish_map_to_odom=True, map_frame="map", **parameters)
        publish_static(rig, "base_footprint", MOUNT)
        rig.wait(self.wheels.get_subscription_count, "the odom subscription")

    def report(self, pose):
        """Odometry alone. Returns its stamp."""
        message = Odometry(header=header(stamp := next(self.stamps), "odom"), child_frame_id="base_footprint")
        message.pose.pose = pose_message(message.header, pose @ tf.invert(MOUNT)).pose
        self.wheels.publish(message)
        self.rig.spin(0.01)
        return stamp

    def drive(self, frames, poses):
        for frame, pose in zip(frames, poses, strict=True):
            self.rig.step([replace(frame, stamp=(stamp := self.report(pose)))], settle=0.07)
        return stamp

    def map_from_odom(self, stamp):
        """It must reach past this stamp."""

        def sent():
            every = (edge for message in self.rig.received["/tf"] for edge in message.transforms)
            return [edge for edge in every if edge.child_frame_id == "odom" and stamp_of(edge) == stamp + SECOND // 2]

        self.rig.wait(sent, "map to odom")
        return decode_pose(sent()[0].transform.translation, sent()[0].transform.rotation)


def test_a_parked_base_has_all_that_nav2_needs_and_keeps_its_transform_in_the_dark(rig):
    world, base = worlds.drive().pick([0] * 3), Base(rig, "obstacles", "ground", "scan", "grid")
    base.drive(world.frames, world.poses)
    map_from_odom = base.map_from_odom(base.report(world.poses[-1]))  # a frame's own may go out before its pose is in
    rig.wait(lambda: all(rig.received[topic] for topic in ("obstacles", "ground", "scan", "grid")), "its output")
    assert (rig.last("status").state, rig.last("status").metric) == ("tracking", True)
    np.testing.assert_allclose(map_from_odom[2], [0, 0, 1, 0], atol=1e-9)
    np.testing.assert_allclose((map_from_odom @ world.poses[0])[:3, 3], [0, 0, 0.8], atol=0.01)
    obstacles, ground = (tf.apply(MOUNT, cloud_from_message(rig.last(t)).points)[:, 2] for t in ("obstacles", "ground"))
    assert min(len(obstacles), len(ground)) > 2000
    assert obstacles.min() > 0.079 and np.abs(ground).max() < 0.081
    assert (CAMERA_FRAME, rig.last("scan").header.frame_id) in edges(rig)
    assert np.isfinite(rig.last("scan").ranges).mean() > 0.7
    assert (rig.last("grid").header.frame_id, set(rig.last("grid").data)) == ("map", {-1, 0, 100})
    dark = [replace(frame, image=0 * frame.image) for frame in world.frames]
    np.testing.assert_array_equal(base.map_from_odom(stamp := base.drive(dark, world.poses)), map_from_odom)
    rig.wait(lambda: stamp_of(rig.last("ground")) == stamp, "the last cloud")
    assert rig.last("obstacles").width == rig.last("ground").width == 0


def test_a_map_file_is_shown_at_once_and_obstacles_are_seen_outside_it(rig):
    known, elsewhere = worlds.drive().pick(range(12)), worlds.straight().pick([0] * 3)
    parked = known.poses[[0] * 4]
    (rig.folder / "maps").mkdir()
    worlds.play(worlds.mounted(known))[0].reconstructor.save_map(rig.folder / "maps/hall.omap")
    hints = rig.node.create_publisher(PoseWithCovarianceStamped, "/initialpose", 1)
    base = Base(rig, "grid", "map", "pose", "obstacles", map_file="hall", localise_only=True)
    rig.wait(lambda: rig.received["grid"] and rig.received["map"], "the loaded map")
    base.drive(elsewhere.frames, parked[:3])
    rig.wait(lambda: rig.received["obstacles"] and rig.last("obstacles").width > 500, "obstacles")
    assert rig.last("status").state == "lost" and not rig.received["pose"] and ("map", "odom") not in edges(rig)
    hint, said = PoseWithCovarianceStamped(header=header(0, "map")), tf.from_step(np.array([0.2, 0, 0, 0, 0, 0.1]))
    hint.pose.pose = pose_message(hint.header, said).pose
    hints.publish(hint)
    rig.spin(0.3)
    np.testing.assert_allclose(
        base.map_from_odom(base.drive(elsewhere.frames[:1], parked[:1])) @ parked[0] @ tf.invert(MOUNT), said, atol=1e-6
    )
    base.drive(known.pick([5] * 4).frames, parked)
    assert rig.received["pose"]
    assert len(rig.received["grid"]) == 1


def test_the_costmaps_use_our_topics_and_let_the_floor_clear():
    config = yaml.safe_load((Path(__file__).parents[1] / "config/nav2_costmap.yaml").read_text())
    for name in ("local_costmap", "global_costmap"):
        layer = config[name][name]["ros__parameters"]["omega_layer"]
        sources = [layer[source] for source in layer["observation_sources"].split()]
        assert {source["topic"].removeprefix("/omega/") for source in sources} <= set(TOPICS)
        assert all(source["clearing"] and source["min_obstacle_height"] < -0.2 for source in sources)
        assert [source["topic"] for source in sources if source["marking"]] == ["/omega/obstacles"]
