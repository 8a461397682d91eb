"""Which TF frames the output lives in. No default gives an existing frame a second parent."""

from geometry_msgs.msg import TransformStamped

from omega_core.geometry import transforms as tf
from omega_core.result import Estimate
from omega_ros.headers import header
from omega_ros.poses import transform_message


class Frames:
    """Until it is metric, output has a tree of its own, so that nothing takes it for metres on the robot."""

    def __init__(self, namespace: str, map_frame: str = "", map_to_odom: bool = False) -> None:
        prefix = namespace.strip("/").replace("/", "_") or "omega"
        self._map, self._unscaled, self._map_to_odom = map_frame or f"{prefix}_map", f"{prefix}_unscaled", map_to_odom
        self.odom, self.scan, self._own_camera = f"{prefix}_odom", f"{prefix}_scan", f"{prefix}_camera"
        self.image = ""
        """The frame that the camera's messages name."""
        self.above_robot = False
        """Whether the map's frame has been joined to the robot's odom frame."""

    def map(self, metric: bool) -> str:
        return self._unscaled if self.above_robot and not metric else self._map

    def camera(self, estimate: Estimate) -> str:
        return self.image if estimate.metric and self.image else self._own_camera

    def transforms(self, estimate: Estimate) -> list[TransformStamped]:
        assert estimate.pose is not None
        camera, edges = self.camera(estimate), []
        if camera == self._own_camera:
            edges.append((self.map(estimate.metric), camera, estimate.pose))
        elif not self._map_to_odom:
            edges.append((camera, self._map, tf.invert(estimate.pose)))
        if estimate.motion is not None:
            edges.append((camera, self.odom, tf.invert(estimate.motion.pose)))
        return [transform_message(header(estimate.stamp, parent), child, matrix) for parent, child, matrix in edges]
