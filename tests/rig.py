"""The real node, in a process of its own, over DDS."""

import os
import sys
from pathlib import Path

from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from omega_core.io import messages
from omega_core.io.messages import stamp_of
from omega_ros.harness import CAMERA_FRAME, IMAGE_TOPIC, Harness
from omega_ros.headers import header
from omega_ros.poses import transform_message


class Rig(Harness):
    def __init__(self, qos):
        super().__init__(qos, domain=int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) + os.getppid() % 4 * 4 + 1)

    def up(self, *topics, ros_args=(), fault=None, image=IMAGE_TOPIC, wait=True, **parameters):
        """`fault` is one of those in `faults.py`."""
        if fault:
            self.program = [sys.executable, str(Path(__file__).with_name("faults.py")), fault]
        self.log = self.enter_context((self.folder / "node.log").open("wb"))
        self.process = self.start(ros_args, self.log, image, map_folder=self.folder / "maps", **parameters)
        self.listen("status", "registers", *topics)
        self.large = [topic for topic in topics if topic.startswith(("depth/", "pointcloud", "motion_mask"))]
        if wait:
            self.wait_until_ready()

    def step(self, frames, settle=0.2):
        """One frame at a time, each after the network's answer to the last."""
        for frame in frames:
            count = len(self.received["registers"])
            self.send(frame)
            self.wait(lambda count=count: len(self.received["registers"]) > count, "registers")
        self._wait_for(frames[-1], *self.large)  # DDS may have to send a large message again
        self.spin(settle)

    def burst(self, frames):
        """Each frame as soon as the last is tracked, and then the network's answer to the newest."""
        for frame in frames:
            self.send(frame)
            self._wait_for(frame, "status")
        self._wait_for(frames[-1], "registers", *self.large)

    def _wait_for(self, frame, *topics):
        for topic in topics:
            self.wait(lambda topic=topic: frame.stamp in map(stamp_of, self.received[topic][-1:]), topic)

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


def matrix(message):
    return messages.decode_pose(message.pose.position, message.pose.orientation)


def edges(rig):
    return {
        (edge.header.frame_id, edge.child_frame_id) for message in rig.received["/tf"] for edge in message.transforms
    }


def publish_static(rig, parent, mount):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    static = rig.node.create_publisher(TFMessage, "/tf_static", latched)
    static.publish(TFMessage(transforms=[transform_message(header(0, parent), CAMERA_FRAME, mount)]))
    rig.spin(0.5)
