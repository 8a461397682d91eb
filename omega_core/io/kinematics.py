"""The camera's motion in metres, from a robot's Odometry and TF messages, live or in a bag."""

from typing import Any

import numpy as np

from omega_core.errors import OmegaError
from omega_core.geometry.floor import Floor
from omega_core.geometry.frame_tree import FrameTree
from omega_core.geometry.pose_buffer import PoseBuffer
from omega_core.io.messages import decode_pose, stamp_of

FOOTPRINT, BASE = "base_footprint", "base_link"
"""REP 120 puts the first on the floor. The second is there on most wheeled bases, and anywhere on a drone or an arm."""
PLANAR = 1e-3
"""Metres and radians within which odometry stays in its plane, if it is the wheels' own."""
AIRBORNE, LOWEST = 0.3, 0.08
"""Metres: a footprint that has risen so far is not on the floor, and a camera so low is not measured from it."""


class Kinematics:
    """Fills `log` with odom_from_camera. `camera` is always the images' frame."""

    def __init__(self, log: PoseBuffer, odom_frame: str = "") -> None:
        self.log, self.odom_frame = log, odom_frame
        self._tree = FrameTree()
        self._body, self._odom_from_body = "", np.eye(4)

    def mount(self, camera: str) -> np.ndarray | None:
        """base_from_camera for a ground robot, whose base is on the floor."""
        rise, tilt = abs(self._odom_from_body[2, 3]), np.abs(self._odom_from_body[2, :2]).max()
        mount = self._tree.lookup(FOOTPRINT, camera) if rise < AIRBORNE else None
        if mount is None and self._body and max(rise, tilt) < PLANAR:
            mount = self._tree.lookup(self._body, camera)
        return mount if mount is not None and mount[2, 3] > LOWEST else None

    def floor(self, camera: str) -> Floor | None:
        return None if (mount := self.mount(camera)) is None else Floor(mount[2, :3], float(mount[2, 3]))

    def add_edge(self, edge: Any) -> None:
        try:
            pose = decode_pose(edge.transform.translation, edge.transform.rotation)
        except OmegaError as error:
            raise OmegaError(f"the transform to '{edge.child_frame_id}' is bad: {error}") from error
        self._tree.add(edge.header.frame_id, edge.child_frame_id, pose)

    def add_odometry(self, message: Any, camera: str) -> None:
        body = message.child_frame_id
        if (mount := self._tree.lookup(body, camera)) is None:
            raise OmegaError(f"/tf_static does not join '{body}' to the images' frame '{camera}'")
        self._body, self._odom_from_body = body, decode_pose(message.pose.pose.position, message.pose.pose.orientation)
        self.log.add(stamp_of(message), self._odom_from_body @ mount)
        self.odom_frame = message.header.frame_id

    def add_moving(self, message: Any, camera: str) -> None:
        """A message of `/tf`. It gives a pose if it moves a joint between `odom_frame` and the camera."""
        for edge in message.transforms:
            self.add_edge(edge)
            if (body := edge.child_frame_id) in (FOOTPRINT, BASE) and edge.header.frame_id == self.odom_frame:
                self._body, self._odom_from_body = (
                    body,
                    decode_pose(edge.transform.translation, edge.transform.rotation),
                )
        joints = self._tree.between(self.odom_frame, camera)
        stamps = [stamp_of(edge) for edge in message.transforms if edge.child_frame_id.lstrip("/") in joints]
        if stamps and (pose := self._tree.lookup(self.odom_frame, camera)) is not None:
            self.log.add(max(stamps), pose)
