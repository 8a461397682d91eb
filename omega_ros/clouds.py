"""Clouds as PointCloud2 messages, laid out as PCL and RViz expect."""

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from omega_core.geometry.cloud import Cloud
from omega_ros.images import packed

POINT = np.dtype([("xyz", "<f4", 3), ("bgr", "u1", 3), ("zero", "u1")])
FIELDS = [
    PointField(name=name, offset=4 * i, datatype=PointField.FLOAT32, count=1)
    for i, name in enumerate(["x", "y", "z", "rgb"])
]


def cloud_message(header: Header, cloud: Cloud) -> PointCloud2:
    points = np.zeros(len(cloud.points), POINT)
    points["xyz"], points["bgr"] = cloud.points, cloud.colours[:, ::-1]
    return PointCloud2(
        header=header,
        height=1,
        width=len(points),
        fields=FIELDS,
        point_step=POINT.itemsize,
        row_step=points.nbytes,
        data=packed(points),
        is_dense=True,
    )


def cloud_from_message(message: PointCloud2) -> Cloud:
    """For this node's own clouds."""
    points = np.frombuffer(message.data, POINT)
    return Cloud(points["xyz"], points["bgr"][:, ::-1])
