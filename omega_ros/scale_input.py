"""The topics that give metric scale: odometry or TF, an IMU, and depth hints."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image, Imu
from tf2_msgs.msg import TFMessage

from omega_core.errors import OmegaError
from omega_core.geometry import transforms as tf
from omega_core.io import messages
from omega_core.io.imu import decode_imu
from omega_core.io.kinematics import Kinematics
from omega_core.reconstructor import Reconstructor
from omega_ros.complaints import Complaints
from omega_ros.frames import Frames
from omega_ros.headers import header
from omega_ros.matched import SensorSubscription
from omega_ros.poses import transform_message

STATIC_TF = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class ScaleInput:
    def __init__(
        self, node: Node, reconstructor: Reconstructor, frames: Frames, odom_frame: str, complain: Complaints
    ) -> None:
        """With an `odom_frame`, the camera's motion comes from `/tf` and not from `odom`."""
        self._node, self._reconstructor, self._frames, self._complain = node, reconstructor, frames, complain
        self.kinematics = Kinematics(reconstructor.odometry, odom_frame, frames.odom.removesuffix("odom") + "optical")
        self._follows_tf, self._named, self._mounted = bool(odom_frame), "", ("", "")
        self._optical: Publisher | None = None
        self._static = node.create_subscription(TFMessage, "/tf_static", self._on_static, STATIC_TF)
        motion = (TFMessage, "/tf", self._on_moving) if odom_frame else (Odometry, "odom", self._on_odometry)
        self.subscriptions = [
            self._subscribe(*motion, "odometry", "odom", depth=20),
            self._subscribe(Imu, "imu", self._on_imu, "the IMU", "imu", depth=400),
            self._subscribe(Image, "depth_hint", self._on_hint, "a depth hint", "depth_hint", depth=2),
        ]

    def close(self) -> None:
        self._node.destroy_subscription(self._static)
        if self._optical is not None:
            self._node.destroy_publisher(self._optical)
        self._reconstructor.sensors.unusable.clear()

    def optical(self, frame_id: str) -> str:
        """The frame to give output in, for images that name this one."""
        self._named, optical = frame_id, self.kinematics.optical(frame_id)
        if optical != frame_id and optical != self._frames.image:
            self._complain(f"'{frame_id}' has x forward, so output is in '{optical}', which is joined to it", once=True)
            self._optical = self._optical or self._node.create_publisher(TFMessage, "/tf_static", STATIC_TF)
            edge = transform_message(header(0, frame_id), optical, tf.BODY_FROM_OPTICAL)
            self._optical.publish(TFMessage(transforms=[edge]))
        return optical

    def trouble(self) -> str:
        """Why `odom_frame` gives no motion, or nothing."""
        if not self._follows_tf or not self._frames.image or len(self.kinematics.log):
            return ""
        trouble = f"nothing on /tf has moved the images' frame '{self._frames.image}' in '{self.kinematics.odom_frame}'"
        self._reconstructor.sensors.unusable["odom"] = trouble
        return trouble

    def _subscribe(
        self, kind: type, topic: str, handle: Callable[[Any], None], what: str, source: str, depth: int
    ) -> SensorSubscription:
        callback = partial(self._guarded, handle, what, source)
        return SensorSubscription(self._node, kind, self._node.resolve_topic_name(topic), callback, depth)

    def _guarded(self, handle: Callable[[Any], None], what: str, source: str, message: Any) -> None:
        """The status says why a `source` of scale is ignored, until a message of it has been of use."""
        unusable = self._reconstructor.sensors.unusable
        try:
            handle(message)
            if source != "odom" or len(self.kinematics.log):
                unusable.pop(source, None)
        except OmegaError as error:
            unusable[source] = f"{what} is ignored: {error}"
            self._complain(f"ignored {what}: {error}")

    def _on_static(self, message: TFMessage) -> None:
        self._mounted = "", ""
        for edge in message.transforms:
            self._guarded(self.kinematics.add_edge, "a static transform", "", edge)

    def _on_moving(self, message: TFMessage) -> None:
        self.kinematics.add_moving(message, self._frames.image)

    def _on_odometry(self, message: Odometry) -> None:
        if message.header.frame_id == self._frames.odom:
            raise OmegaError("it is this node's own output")
        if self._frames.image or self._reconstructor.session is not None:
            self.kinematics.add_odometry(message, self._frames.image)

    def _on_imu(self, message: Imu) -> None:
        imu, frames = self._reconstructor.imu, (message.header.frame_id, self._frames.image)
        if frames != self._mounted and (self._frames.image or self._reconstructor.session is not None):
            imu.imu_from_camera, self._mounted = self.kinematics.imu_from_camera(message, self._frames.image), frames
        if frames == self._mounted:
            imu.add(messages.stamp_of(message), *decode_imu(message))

    def _on_hint(self, message: Image) -> None:
        if message.header.frame_id not in (self._frames.image, self._named) and self._frames.image:
            raise OmegaError(f"its frame '{message.header.frame_id}' is not the images' frame '{self._frames.image}'")
        self._reconstructor.add_depth_hint(messages.stamp_of(message), messages.decode_depth(message))
