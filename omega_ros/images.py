"""Arrays as Image messages."""

from array import array

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

ENCODINGS = {("float32", 2): "32FC1", ("uint8", 2): "mono8", ("uint8", 3): "rgb8"}


def packed(values: np.ndarray, kind: str = "B") -> array:
    """An array's bytes in the one form that rclpy takes without visiting each element."""
    data = array(kind)
    data.frombytes(values.tobytes())
    return data


def image_message(header: Header, pixels: np.ndarray) -> Image:
    height, width = pixels.shape[:2]
    encoding = ENCODINGS[pixels.dtype.name, pixels.ndim]
    return Image(
        header=header, height=height, width=width, encoding=encoding, step=pixels[0].nbytes, data=packed(pixels)
    )
