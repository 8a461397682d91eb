"""The topics that carry poses, depth, clouds and registers. A message that nobody subscribes to is not built."""

from collections.abc import Callable
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image, LaserScan, PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from omega_core.dense.obstacles import Split
from omega_core.dense.refine import confidence
from omega_core.geometry.cloud import Cloud
from omega_core.movers import Movers
from omega_core.result import Estimate, Result
from omega_ros.cameras import camera_info
from omega_ros.clouds import cloud_message
from omega_ros.frames import Frames
from omega_ros.headers import header
from omega_ros.images import image_message
from omega_ros.msg import Embedding, Registers, Status
from omega_ros.navigation import scan_message
from omega_ros.poses import odometry_message, pose_message, transform_message
from omega_ros.registers import embedding_message, registers_message

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
TOPICS = {
    "pose": (PoseStamped, 10),
    "path": (Path, 1),
    "odometry": (Odometry, 10),
    "depth/image": (Image, 2),
    "depth/camera_info": (CameraInfo, 2),
    "depth/confidence": (Image, 2),
    "depth/color": (Image, 2),
    "pointcloud": (PointCloud2, 2),
    "obstacles": (PointCloud2, 2),
    "ground": (PointCloud2, 2),
    "scan": (LaserScan, 5),
    "map": (PointCloud2, LATCHED),
    "grid": (OccupancyGrid, LATCHED),
    "registers": (Registers, 5),
    "motion_mask": (Image, 2),
    "scene_embedding": (Embedding, 5),
    "status": (Status, 10),
    "/diagnostics": (DiagnosticArray, 10),
    "/tf": (TFMessage, 100),
}
FOR_COSTMAPS = ("obstacles", "ground", "scan")
FROM_DEPTH = (
    *("pointcloud", "depth/image", "depth/camera_info", "depth/confidence", "depth/color", "motion_mask"),
    *FOR_COSTMAPS,
    "grid",  # what comes and goes between keyframes
)


class Outputs:
    def __init__(self, node: Node, frames: Frames, robot_height: float) -> None:
        self._node, self.frames, self._movers, self.robot_height = node, frames, Movers(), robot_height
        self.publishers = {topic: node.create_publisher(kind, topic, qos) for topic, (kind, qos) in TOPICS.items()}
        self._last_pose = (-1, 0)

    def close(self) -> None:
        for publisher in self.publishers.values():
            self._node.destroy_publisher(publisher)

    def is_wanted(self, topic: str) -> bool:
        return bool(self.publishers[topic].get_subscription_count())

    def wants_depth(self) -> bool:
        return any(map(self.is_wanted, FROM_DEPTH))

    def send(self, topic: str, build: Callable[[], Any]) -> None:
        if self.is_wanted(topic) and (message := build()) is not None:
            self.publishers[topic].publish(message)

    def send_pose(self, estimate: Estimate) -> bool:
        """True if the frame has a pose that is newer than the last one sent."""
        pose, motion, stamp, frames = estimate.pose, estimate.motion, estimate.stamp, self.frames
        if pose is None or (estimate.epoch, stamp) <= self._last_pose:
            return False
        self._last_pose = estimate.epoch, stamp
        self.send("/tf", lambda: TFMessage(transforms=edges) if (edges := frames.transforms(estimate)) else None)
        self.send("pose", lambda: pose_message(header(stamp, frames.map(estimate.metric)), pose))
        self.send(
            "odometry", lambda: motion and odometry_message(header(stamp, frames.odom), frames.camera(estimate), motion)
        )
        return True

    def send_result(self, result: Result) -> None:
        head = header(result.estimate.stamp, self.frames.camera(result.estimate))
        prediction = result.prediction
        self.send("registers", lambda: prediction and registers_message(head, result))
        self.send("scene_embedding", lambda: embedding_message(head, result))
        if result.skipped_depth:
            return
        flat = result.camera.undistort
        self.send("pointcloud", lambda: cloud_message(head, result.cloud))
        if result.estimate.metric and any(map(self.is_wanted, FOR_COSTMAPS)):
            self._send_for_costmaps(head, result)
        self.send("depth/camera_info", lambda: camera_info(head, result.camera))
        self.send("depth/image", lambda: image_message(head, flat(result.depth)))
        self.send(
            "depth/confidence", lambda: image_message(head, np.nan_to_num(flat(confidence(result.depth, result.noise))))
        )
        self.send("depth/color", lambda: image_message(head, flat(result.image)))
        if self.is_wanted("motion_mask") and (mask := self._movers.mask(result)) is not None:
            self.publishers["motion_mask"].publish(image_message(head, flat(mask * np.uint8(255))))

    def _send_for_costmaps(self, head: Header, result: Result) -> None:
        """Doubtful depth gives empty clouds and no scan, which neither mark nor clear."""
        if result.floor is None or result.noise is None:
            for topic in ("obstacles", "ground"):
                self.send(topic, lambda: cloud_message(head, Cloud.empty()))
            return
        split = Split.of(result.camera, result.depth, result.noise, result.floor)
        self.send("obstacles", lambda: cloud_message(head, split.cloud(split.obstacles, result.image)))
        self.send("ground", lambda: cloud_message(head, split.cloud(split.ground, result.image)))
        if self.is_wanted("scan"):
            scan = split.scan(result.camera, self.robot_height)
            edge = transform_message(head, self.frames.scan, scan.camera_from_scan)
            self.publishers["/tf"].publish(TFMessage(transforms=[edge]))
            self.publishers["scan"].publish(scan_message(header(result.estimate.stamp, self.frames.scan), scan))
