"""Poses as messages."""

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Transform, TransformStamped, Twist, Vector3
from nav_msgs.msg import Odometry
from std_msgs.msg import Header

from omega_core.geometry import transforms as tf
from omega_core.result import Motion


def _xyz(values: np.ndarray) -> dict[str, float]:
    return dict(zip("xyzw", values.tolist(), strict=False))


def _pose(matrix: np.ndarray) -> Pose:
    return Pose(position=Point(**_xyz(matrix[:3, 3])), orientation=Quaternion(**_xyz(tf.quaternion(matrix))))


def pose_message(header: Header, matrix: np.ndarray) -> PoseStamped:
    return PoseStamped(header=header, pose=_pose(matrix))


def transform_message(parent: Header, child: str, parent_from_child: np.ndarray) -> TransformStamped:
    translation = Vector3(**_xyz(parent_from_child[:3, 3]))
    rotation = Quaternion(**_xyz(tf.quaternion(parent_from_child)))
    return TransformStamped(
        header=parent, child_frame_id=child, transform=Transform(translation=translation, rotation=rotation)
    )


def odometry_message(header: Header, child: str, motion: Motion) -> Odometry:
    message = Odometry(header=header, child_frame_id=child)
    message.pose.pose = _pose(motion.pose)
    message.pose.covariance = motion.covariance.ravel()
    message.twist.twist = Twist(linear=Vector3(**_xyz(motion.twist[:3])), angular=Vector3(**_xyz(motion.twist[3:])))
    message.twist.covariance = motion.twist_covariance.ravel()
    return message
