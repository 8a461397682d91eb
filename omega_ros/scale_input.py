"""The topics that give metric scale: odometry or TF, and depth hints."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage

from omega_core.errors import OmegaError
from omega_core.io import messages
from omega_core.io.kinematics import Kinematics
from omega_core.reconstructor import Reconstructor
from omega_ros.complaints import Complaints
from omega_ros.frames import Frames
from omega_ros.matched import MatchedSubscription


class ScaleInput:
    def __init__(
        self, node: Node, reconstructor: Reconstructor, frames: Frames, odom_frame: str, complain: Complaints
    ) -> None:
        """With an `odom_frame`, the camera's motion comes from `/tf` and not from `odom`."""
        self._node, self._reconstructor, self._frames, self._complain = node, reconstructor, frames, complain
        self.kinematics = Kinematics(reconstructor.odometry, odom_frame)
        self._follows_tf = bool(odom_frame)
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._static = node.create_subscription(TFMessage, "/tf_static", self._on_static, latched)
        motion = (TFMessage, "/tf", self._on_moving) if odom_frame else (Odometry, "odom", self._on_odometry)
        self.subscriptions = [
            self._subscribe(*motion, "odometry", depth=20),
            self._subscribe(Image, "depth_hint", self._on_hint, "a depth hint", depth=2),
        ]

    def close(self) -> None:
        self._node.destroy_subscription(self._static)

    def trouble(self) -> str:
        """Why `odom_frame` gives no motion, or nothing."""
        if not self._follows_tf or not self._frames.image or len(self.kinematics.log):
            return ""
        return f"nothing on /tf has moved the images' frame '{self._frames.image}' in '{self.kinematics.odom_frame}'"

    def _subscribe(
        self, kind: type, topic: str, handle: Callable[[Any], None], what: str, depth: int
    ) -> MatchedSubscription:
        callback = partial(self._guarded, handle, what)
        return MatchedSubscription(self._node, kind, self._node.resolve_topic_name(topic), callback, depth)

    def _guarded(self, handle: Callable[[Any], None], what: str, message: Any) -> None:
        try:
            handle(message)
        except OmegaError as error:
            self._complain(f"ignored {what}: {error}")

    def _on_static(self, message: TFMessage) -> None:
        for edge in message.transforms:
            self._guarded(self.kinematics.add_edge, "a static transform", edge)

    def _on_moving(self, message: TFMessage) -> None:
        self.kinematics.add_moving(message, self._frames.image)

    def _on_odometry(self, message: Odometry) -> None:
        if message.header.frame_id == self._frames.odom:
            raise OmegaError("it is this node's own output")
        if self._frames.image or self._reconstructor.session is not None:
            self.kinematics.add_odometry(message, self._frames.image)

    def _on_hint(self, message: Image) -> None:
        if message.header.frame_id != self._frames.image and self._frames.image:
            raise OmegaError(f"its frame '{message.header.frame_id}' is not the images' frame '{self._frames.image}'")
        self._reconstructor.add_depth_hint(messages.stamp_of(message), messages.decode_depth(message))
