"""In place of AMCL: `map` to `odom` goes out, and `/initialpose` comes in."""

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from omega_core.errors import OmegaError
from omega_core.geometry import transforms as tf
from omega_core.io.kinematics import Kinematics
from omega_core.io.messages import decode_pose
from omega_core.reconstructor import Reconstructor
from omega_core.result import Estimate, State
from omega_core.stamps import SECOND
from omega_ros.complaints import Complaints
from omega_ros.headers import header
from omega_ros.outputs import Outputs
from omega_ros.poses import transform_message

PERIOD = 0.05
"""Seconds between transforms."""
TOLERANCE = SECOND // 2
"""By which each is post-dated, so that a lookup of the present need not wait for the next."""


class Localiser:
    def __init__(
        self, node: Node, reconstructor: Reconstructor, kinematics: Kinematics, outputs: Outputs, complain: Complaints
    ) -> None:
        self._node, self._reconstructor, self._kinematics = node, reconstructor, kinematics
        self._outputs, self._complain = outputs, complain
        self._map_from_odom: np.ndarray | None = None
        self._epoch: int | None = None
        self._sent: int | None = None
        self._subscription = node.create_subscription(PoseWithCovarianceStamped, "/initialpose", self._on_hint, 1)

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def note(self, estimate: Estimate) -> None:
        """A doubtful pose counts only if its epoch has had no other: the wheels are better."""
        sound = estimate.state is State.TRACKING or estimate.epoch != self._epoch
        odometry = self._kinematics.log.at(estimate.stamp, ahead=True)  # that for this very stamp may be yet to come
        if sound and estimate.metric and estimate.pose is not None and odometry is not None:
            self._epoch = estimate.epoch
            self._place(estimate.pose, odometry)

    def send(self) -> None:
        """For as long as odometry comes, whatever becomes of the images."""
        newest, frames = self._kinematics.log.newest(), self._outputs.frames
        if self._map_from_odom is not None and newest is not None and newest[0] != self._sent:
            self._sent, frames.above_robot = newest[0], True
            parent = header(newest[0] + TOLERANCE, frames.map(metric=True))
            edge = transform_message(parent, self._kinematics.odom_frame, self._map_from_odom)
            self._outputs.publishers["/tf"].publish(TFMessage(transforms=[edge]))

    def _place(self, map_from_camera: np.ndarray, odom_from_camera: np.ndarray) -> None:
        on_the_ground = self._kinematics.floor(self._outputs.frames.image) is not None
        self._map_from_odom = (
            tf.planar(map_from_camera, odom_from_camera)
            if on_the_ground
            else map_from_camera @ tf.invert(odom_from_camera)
        )

    def _on_hint(self, message: PoseWithCovarianceStamped) -> None:
        """It is the base's pose. With no mount, the camera is taken to be there and to look ahead."""
        frames, newest = self._outputs.frames, self._kinematics.log.newest()
        mount = self._kinematics.mount(frames.image)
        try:
            if (named := message.header.frame_id) != frames.map(metric=True):
                raise OmegaError(f"it is in '{named}', not in '{frames.map(metric=True)}'")
            base = decode_pose(message.pose.pose.position, message.pose.pose.orientation)
            pose = base @ (tf.BODY_FROM_OPTICAL if mount is None else mount)
            self._reconstructor.hint_pose(pose)
        except OmegaError as error:
            self._complain(f"ignored an initial pose: {error}")
            return
        if mount is not None and newest is not None:
            self._place(pose, newest[1])
