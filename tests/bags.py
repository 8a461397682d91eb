"""Writing ROS 1 and ROS 2 bags."""

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from omega_core.geometry import transforms as tf


def write_bag(path, frames, topics=("/cam/image_raw",), world=None):
    """Stamps are 5 s after the frames' own. `world` adds its depth and poses."""
    ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    connections = {}

    def make(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    def write(topic, stamp, kind, *fields):
        time = make("builtin_interfaces/Time", 5 + stamp // 10**9, stamp % 10**9)
        message = make(kind, make("std_msgs/Header", *[0] * ros1, time, "camera"), *fields)
        kind = message.__msgtype__
        connections[topic] = connections.get(topic) or bag.add_connection(topic, kind, typestore=store)
        bag.write(
            connections[topic], 10**10 + stamp, (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, kind)
        )

    def write_image(topic, stamp, pixels, encoding):
        write(
            topic,
            stamp,
            "sensor_msgs/Image",
            *pixels.shape[:2],
            encoding,
            0,
            pixels[0].nbytes,
            pixels.ravel().view(np.uint8),
        )

    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8) as bag:
        for index, frame in enumerate(frames):
            for topic in topics:
                if topic.endswith("compressed"):
                    write(
                        topic,
                        frame.stamp,
                        "sensor_msgs/CompressedImage",
                        "png",
                        cv2.imencode(".png", frame.image[..., ::-1])[1].ravel(),
                    )
                else:
                    write_image(topic, frame.stamp, frame.image, "rgb8")
            matrices = np.zeros(0), frame.calibration.matrix.ravel(), np.zeros(9), np.zeros(12)
            region = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
            write(
                "/cam/camera_info",
                frame.stamp,
                "sensor_msgs/CameraInfo",
                *frame.image.shape[:2],
                "",
                *matrices,
                0,
                0,
                region,
            )
            if world:
                pose = world.poses[index]
                parts = (
                    make("geometry_msgs/Point", *pose[:3, 3]),
                    make("geometry_msgs/Quaternion", *tf.quaternion(pose)),
                )
                write("/pose", frame.stamp, "geometry_msgs/PoseStamped", make("geometry_msgs/Pose", *parts))
                write_image("/cam/depth", frame.stamp, world.pictures[index].depth, "32FC1")
    return path
