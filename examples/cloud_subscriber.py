"""Save each cloud from /omega/pointcloud to latest.ply, with sensor_msgs_py and Open3D."""

import numpy as np
import open3d
import rclpy
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py import point_cloud2


def on_cloud(message: PointCloud2) -> None:
    rows = point_cloud2.read_points_numpy(message, ["x", "y", "z", "rgb"])
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(rows[:, :3].astype(np.float64)))
    blue_green_red = rows[:, 3:].copy().view(np.uint8)[:, :3]
    cloud.colors = open3d.utility.Vector3dVector(blue_green_red[:, ::-1] / 255)
    open3d.io.write_point_cloud("latest.ply", cloud)
    print(f"{len(rows)} points in {message.header.frame_id}", flush=True)


rclpy.init()
node = rclpy.create_node("cloud_subscriber")
node.create_subscription(PointCloud2, "/omega/pointcloud", on_cloud, 1)
rclpy.spin(node)
