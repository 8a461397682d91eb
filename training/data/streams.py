"""Recordings that can only be read from start to end: videos, image folders and bags. They are held as JPEG."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from omega_core.frame import Frame
from omega_core.geometry.pose_buffer import PoseBuffer
from omega_core.geometry.resize import within
from omega_core.io import messages
from omega_core.io.bags import Bag
from omega_core.io.sources import open_footage
from omega_core.stamps import SECOND, same_moment
from training.data.recording import Still

LONG_SIDE, DEPTH_LONG_SIDE = 800, 400
POSE_TYPES = ("geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")


def footage(
    path: Path, topic: str | None = None, depth_topic: str | None = None, pose_topic: str | None = None
) -> list[Still]:
    """A bag is labelled by registered depth images, and by the camera's pose as PoseStamped or Odometry."""
    frames = {
        frame.stamp: _still(f"{path} at {frame.stamp / SECOND:.3f} s", frame)
        for frame in open_footage(path, topic=topic).frames
    }
    if not (depth_topic and pose_topic and frames):
        return list(frames.values())
    bag, poses, stamps = Bag(path), PoseBuffer(None), np.array(list(frames))
    for message in bag.messages(pose_topic, messages.ODOMETRY_TYPE, *POSE_TYPES):
        pose = getattr(message.pose, "pose", message.pose)
        poses.add(messages.stamp_of(message), messages.decode_pose(pose.position, pose.orientation))
    for message in bag.messages(depth_topic, "sensor_msgs/msg/Image"):
        if (stamp := same_moment(stamps, messages.stamp_of(message))) is not None:
            depth = within(messages.decode_depth(message), DEPTH_LONG_SIDE, cv2.INTER_NEAREST_EXACT).astype(np.float16)
            frames[stamp] = replace(frames[stamp], pose=poses.at(stamp), depth=partial(depth.astype, np.float32))
    return list(frames.values())


def _still(name: str, frame: Frame) -> Still:
    jpeg = cv2.imencode(".jpg", within(frame.image, LONG_SIDE), [cv2.IMWRITE_JPEG_QUALITY, 95])[1]
    lens = frame.calibration and frame.calibration.fitted(*frame.image.shape[1::-1])
    return Still(name, partial(cv2.imdecode, jpeg, cv2.IMREAD_COLOR), lens)
