"""Print the median of each depth image from /omega/depth/image, with cv_bridge."""

import numpy as np
import rclpy
from cv_bridge import CvBridge
from sensor_msgs.msg import Image


def on_depth(message: Image) -> None:
    depth = CvBridge().imgmsg_to_cv2(message)  # float32, NaN where unsure; metres only once /omega/status says so
    print(f"median depth {np.nanmedian(depth):.2f} over {np.isfinite(depth).mean():.0%} of the pixels", flush=True)


rclpy.init()
node = rclpy.create_node("depth_subscriber")
node.create_subscription(Image, "/omega/depth/image", on_depth, 1)
rclpy.spin(node)
