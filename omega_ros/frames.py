"""Which TF frames the output lives in. No default gives an existing frame a second parent."""

import numpy as np
from geometry_msgs.msg import TransformStamped

from omega_core.geometry import transforms as tf
from omega_core.result import Estimate
from omega_ros.headers import header
from omega_ros.poses import transform_message


class Frames:
    def __init__(self, namespace: str, map_frame: str = "") -> None:
        prefix = namespace.strip("/").replace("/", "_") or "omega"
        self.map, self.odom, self._own_camera = map_frame or f"{prefix}_map", f"{prefix}_odom", f"{prefix}_camera"
        self.image = ""
        """The frame that the camera's messages name."""

    def camera(self, estimate: Estimate) -> str:
        """Until it is metric, output has a tree of its own, so that nothing takes it for metres on the robot."""
        return self.image if estimate.metric and self.image else self._own_camera

    def transforms(self, estimate: Estimate, robot: tuple[str, np.ndarray | None] | None) -> list[TransformStamped]:
        """`robot` is the robot's odom frame and odom_from_camera, if the map is to be published above it."""
        assert estimate.pose is not None
        camera = self.camera(estimate)
        edges = (
            [(self.map, camera, estimate.pose)]
            if camera == self._own_camera
            else [(camera, self.map, tf.invert(estimate.pose))]
        )
        if robot is not None and camera != self._own_camera:
            edges = [] if robot[1] is None else [(self.map, robot[0], estimate.pose @ tf.invert(robot[1]))]
        if estimate.motion is not None:
            edges.append((camera, self.odom, tf.invert(estimate.motion.pose)))
        return [transform_message(header(estimate.stamp, parent), child, matrix) for parent, child, matrix in edges]
