"""The camera's motion in metres, from a robot's Odometry and TF messages, live or in a bag."""

from typing import Any

import numpy as np

from omega_core.errors import OmegaError
from omega_core.geometry import transforms as tf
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
LEVEL, UPWARD = 0.3, 0.5
"""Sines of the angles to the floor within which a frame's axis is level, and beyond which it points up."""


class Kinematics:
    """Fills `log` with odom_from_camera. `camera` is always the images' frame."""

    def __init__(self, log: PoseBuffer, odom_frame: str = "", own_optical: str = "omega_optical") -> None:
        self.log, self.odom_frame, self._own_optical = log, odom_frame, own_optical
        self._optical = {own_optical: own_optical}
        self._tree = FrameTree()
        self._body, self._odom_from_body = "", np.eye(4)

    def optical(self, camera: str) -> str:
        """That frame, unless TF shows it to have x forward, as Gazebo's do. Then `own_optical`, as its child."""
        if camera not in self._optical:
            mounts = (
                self._tree.lookup(base, camera) for base in (self._body, FOOTPRINT, BASE) if base and base != camera
            )
            if (mount := next((mount for mount in mounts if mount is not None), None)) is None:
                return camera
            _, left, top = mount[2, :3]
            is_body = "optical" not in camera and abs(left) < LEVEL and top > (-LEVEL if "link" in camera else UPWARD)
            self._optical[camera] = self._own_optical if is_body else camera
            if is_body:
                self._tree.add(camera, self._own_optical, tf.BODY_FROM_OPTICAL)
        return self._optical[camera]

    def imu_from_camera(self, message: Any, camera: str) -> np.ndarray:
        return self._static(message.header.frame_id, camera)

    def mount(self, camera: str) -> np.ndarray | None:
        """base_from_camera for a ground robot, whose base is on the floor."""
        camera = self.optical(camera)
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
        body, pose = message.child_frame_id, decode_pose(message.pose.pose.position, message.pose.pose.orientation)
        self._static(body, camera)
        self._body, self._odom_from_body = body, pose
        self.log.add(stamp_of(message), pose @ self._static(body, camera))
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
        camera = self.optical(camera)
        joints = self._tree.between(self.odom_frame, camera)
        stamps = [stamp_of(edge) for edge in message.transforms if edge.child_frame_id.lstrip("/") in joints]
        if stamps and (pose := self._tree.lookup(self.odom_frame, camera)) is not None:
            self.log.add(max(stamps), pose)

    def _static(self, frame: str, camera: str) -> np.ndarray:
        if (mount := self._tree.lookup(frame, self.optical(camera))) is None:
            raise OmegaError(f"/tf_static does not join '{frame}' to the images' frame '{camera}'")
        return mount
