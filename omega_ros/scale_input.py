"""The topics that give metric scale: odometry with the camera's mount, and depth hints."""

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage

from omega_core.errors import OmegaError
from omega_core.geometry.frame_tree import FrameTree
from omega_core.io import messages
from omega_core.reconstructor import Reconstructor
from omega_ros.complaints import Complaints
from omega_ros.frames import Frames
from omega_ros.matched import MatchedSubscription


class ScaleInput:
    def __init__(self, node: Node, reconstructor: Reconstructor, frames: Frames, complain: Complaints) -> None:
        self._node, self._reconstructor, self._frames, self._complain = node, reconstructor, frames, complain
        self._mounts, self.odom_frame = FrameTree(), ""
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._static = node.create_subscription(TFMessage, "/tf_static", self._on_static, latched)
        self.subscriptions = [
            MatchedSubscription(node, Odometry, node.resolve_topic_name("odom"), self._on_odometry, 20),
            MatchedSubscription(node, Image, node.resolve_topic_name("depth_hint"), self._on_hint, 2),
        ]

    def close(self) -> None:
        self._node.destroy_subscription(self._static)

    def _on_static(self, message: TFMessage) -> None:
        for edge in message.transforms:
            try:
                pose = messages.decode_pose(edge.transform.translation, edge.transform.rotation)
                self._mounts.add(edge.header.frame_id, edge.child_frame_id, pose)
            except OmegaError as error:
                self._complain(f"ignored the static transform to '{edge.child_frame_id}': {error}")

    def _on_odometry(self, message: Odometry) -> None:
        body, camera = message.child_frame_id, self._frames.image
        if self._reconstructor.session is None and not camera:
            return
        try:
            if message.header.frame_id == self._frames.odom:
                raise OmegaError("it is this node's own output")
            if (mount := self._mounts.lookup(body, camera)) is None:
                raise OmegaError(f"/tf_static does not join '{body}' to the images' frame '{camera}'")
            pose = messages.decode_pose(message.pose.pose.position, message.pose.pose.orientation)
            self._reconstructor.odometry.add(messages.stamp_of(message), pose @ mount)
            self.odom_frame = message.header.frame_id
        except OmegaError as error:
            self._complain(f"ignored odometry: {error}")

    def _on_hint(self, message: Image) -> None:
        try:
            if message.header.frame_id != self._frames.image and self._frames.image:
                raise OmegaError(
                    f"its frame '{message.header.frame_id}' is not the images' frame '{self._frames.image}'"
                )
            self._reconstructor.add_depth_hint(messages.stamp_of(message), messages.decode_depth(message))
        except OmegaError as error:
            self._complain(f"ignored a depth hint: {error}")
