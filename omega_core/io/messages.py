"""ROS image, camera and pose messages, read by their fields alone, so that `rclpy` and `rosbags` both serve."""

import io
import re
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image

from omega_core.errors import OmegaError
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Calibration, from_camera_info
from omega_core.geometry.rectify import check_size
from omega_core.io.images import NO_READING
from omega_core.io.levels import Levels
from omega_core.stamps import SECOND

PACKET_TYPE = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", PACKET_TYPE)
INFO_TYPE = "sensor_msgs/msg/CameraInfo"
ODOMETRY_TYPE, TF_TYPE = "nav_msgs/msg/Odometry", "tf2_msgs/msg/TFMessage"
# OpenCV names a Bayer pattern by its second row, and ROS by its first.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
_PLAIN = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{f"bayer_{pattern}": (1, code) for pattern, code in _BAYER.items()},
}
ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **{f"{name}{8 * size}": (f"u{size}", *layout) for name, layout in _PLAIN.items() for size in (1, 2)},
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    **{
        f"{name}C{channels}": (sample, *_PLAIN[order])
        for name, sample in (("8U", "u1"), ("16U", "u2"), ("32F", "f4"))
        for channels, order in ((3, "bgr"), (4, "bgra"))
    },
    "8UC1": ("u1", *_PLAIN["mono"]),
}
"""Sample type, channels, and the conversion to RGB. OpenCV's own types are in its own order."""
PLANAR: dict[str, tuple[Sequence[tuple[float, float]], int]] = {
    "nv12": ([(1, 1), (1, 0.5)], cv2.COLOR_YUV2RGB_NV12),
    "nv21": ([(1, 1), (1, 0.5)], cv2.COLOR_YUV2RGB_NV21),
    "nv24": ([(1, 1), (2, 1)], cv2.COLOR_YUV2RGB_YUY2),
    **dict.fromkeys(("yuv420", "yuv420p", "i420"), ([(1, 1), (0.5, 0.5), (0.5, 0.5)], cv2.COLOR_YUV2RGB_I420)),
}
"""Each plane's row length and number of rows, as shares of the image's, and the conversion to RGB."""
DEPTH_ENCODINGS = {"16UC1": ("u2", 0.001), "32FC1": ("f4", 1.0)}
"""Sample type and metres per unit (REP 118)."""
CODECS = {"h264": r"[hx]\.?264|avc", "hevc": r"[hx]\.?265|hevc", "libdav1d": "av1", "vp9": "vp9"}
"""FFmpeg's decoders, by what publishers call their formats and encoders."""


def stamp_of(message: Any) -> int:
    return int(message.header.stamp.sec) * SECOND + int(message.header.stamp.nanosec)


def _form(message: Any) -> str:
    return message.format if hasattr(message, "format") else message.encoding


def is_depth(message: Any) -> bool:
    return "compressedDepth" in _form(message) or _form(message).partition(";")[0].strip() in DEPTH_ENCODINGS


def video_codec(message: Any) -> str | None:
    """The decoder for a message that holds a packet of video, and not a whole picture."""
    return next((codec for codec, names in CODECS.items() if re.search(names, _form(message), re.IGNORECASE)), None)


def decode_image(message: Any, levels: Levels | None = None) -> np.ndarray:
    """RGB bytes from an Image or a CompressedImage. The frames of one camera share their `levels`."""
    form, levels = _form(message), levels or Levels()
    if is_depth(message):
        raise OmegaError(f"'{form}' is a depth image, not a picture")
    if hasattr(message, "format"):
        return _decompress(message, levels)
    if form not in ENCODINGS and form not in PLANAR:
        raise OmegaError(f"encoding '{form}' is not supported")
    check_size(message.width, message.height)
    if form in PLANAR:
        return _from_planes(message)
    sample, channels, conversion = ENCODINGS[form]
    if channels == 2 and message.width % 2:
        raise OmegaError(f"a {form} image needs an even width, not {message.width}")
    pixels = _pixels(message, sample, channels)
    pixels = levels.to_bytes(pixels[..., :3] if pixels.itemsize > 1 else pixels)  # alpha would pass for white
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def decode_depth(message: Any) -> np.ndarray:
    """Metres as float32, and 0 for the largest 16-bit number, in millimetres or converted."""
    encoding = "16UC1" if message.encoding == "mono16" else message.encoding
    if encoding not in DEPTH_ENCODINGS:
        raise OmegaError(f"a depth image must be 16UC1, mono16 or 32FC1, not '{encoding}'")
    sample, metres = DEPTH_ENCODINGS[encoding]
    depth = _pixels(message, sample, 1)[..., 0] * np.float32(metres)
    return np.where((depth == NO_READING) | (np.abs(depth - NO_READING / 1000) < 1e-4), np.float32(0), depth)


def _pixels(message: Any, sample: str, channels: int) -> np.ndarray:
    """(height, width, channels) in this machine's byte order, without the padding."""
    kind = np.dtype((">" if message.is_bigendian else "<") + sample)
    rows = _rows(message, 0, message.height, message.width * channels * kind.itemsize, message.step)
    return rows.view(kind).astype(kind.newbyteorder("="), copy=False).reshape(message.height, message.width, channels)


def _rows(message: Any, start: int, count: int, length: int, step: int) -> np.ndarray:
    data = np.frombuffer(message.data, np.uint8)
    if not length or not count or step < length or len(data) < start + step * (count - 1) + length:
        raise OmegaError(
            f"a {message.width}x{message.height} {message.encoding} image needs rows of {length} bytes, "
            f"but step is {step} and there are {len(data)} bytes"
        )
    return np.ascontiguousarray(np.ndarray((count, length), np.uint8, data, start, (step, 1)))


def _from_planes(message: Any) -> np.ndarray:
    """`step` is the first plane's. With no padding it is not needed, and drivers differ on what it should be."""
    (shares, conversion), width, height = PLANAR[message.encoding], message.width, message.height
    if message.encoding != "nv24" and (width % 2 or height % 2):
        raise OmegaError(f"a {message.encoding} image needs an even size, not {width}x{height}")
    step = width if len(message.data) == width * height * sum(x * y for x, y in shares) else message.step
    planes, start = [], 0
    for x, y in shares:
        planes.append(_rows(message, start, int(y * height), int(x * width), int(x * step)))
        start += int(y * height) * int(x * step)
    if message.encoding == "nv24":  # OpenCV has no 4:4:4 at video levels, but that is 4:2:2 with each pixel doubled
        return np.ascontiguousarray(cv2.cvtColor(np.dstack([planes[0].repeat(2, 1), planes[1]]), conversion)[:, ::2])
    return cv2.cvtColor(np.concatenate([plane.ravel() for plane in planes]).reshape(-1, width), conversion)


def _decompress(message: Any, levels: Levels) -> np.ndarray:
    """The file says what it is, so `format` matters only for a Bayer mosaic."""
    source = message.format.partition(";")[0].strip()
    data = np.frombuffer(message.data, np.uint8)
    mosaic = source.startswith("bayer") and source in ENCODINGS
    try:
        with Image.open(io.BytesIO(data.tobytes())) as file:
            check_size(*file.size)
            if file.format == "JPEG" and not mosaic:  # unlike OpenCV's, this decoder refuses a truncated file
                return np.asarray(file.convert("RGB"))
    except (OSError, SyntaxError, ValueError):
        image = None
    else:
        image = cv2.imdecode(data, cv2.IMREAD_ANYDEPTH | (cv2.IMREAD_GRAYSCALE if mosaic else cv2.IMREAD_COLOR))
    if image is None or image.dtype.kind != "u":
        raise OmegaError(f"the {len(data)} bytes of a compressed image ('{message.format}') are corrupt")
    return cv2.cvtColor(levels.to_bytes(image), (ENCODINGS[source][2] if mosaic else None) or cv2.COLOR_BGR2RGB)


def decode_calibration(message: Any, image_topic: str) -> Calibration | None:
    roi, size = message.roi, (message.width, message.height)
    k, p, d, r = (getattr(message, field) for field in ("kpdr" if hasattr(message, "k") else "KPDR"))  # or ROS 1's
    region, binning = (roi.x_offset, roi.y_offset, roi.width, roi.height), (message.binning_x, message.binning_y)
    return from_camera_info(size, k, p, d, message.distortion_model, binning, region, is_rectified(image_topic), r)


def is_rectified(image_topic: str) -> bool:
    """By convention, a topic whose last name has the word `rect` carries images that are already undistorted."""
    return not words(base_topic(image_topic).rpartition("/")[2]).isdisjoint(("rect", "rectified", "undistorted"))


def words(name: str) -> set[str]:
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)}


def base_topic(image_topic: str) -> str:
    """Without the name of its transport."""
    return re.sub("/(compressed|ffmpeg|h264|h265)$", "", image_topic)


def sibling_camera_info(image_topic: str) -> str:
    return base_topic(image_topic).rpartition("/")[0] + "/camera_info"


def decode_pose(position: Any, orientation: Any) -> np.ndarray:
    values = np.array([*(getattr(position, axis) for axis in "xyz"), *(getattr(orientation, axis) for axis in "xyzw")])
    if not np.isfinite(values).all() or np.linalg.norm(values[3:]) < 0.5:
        raise OmegaError("a pose needs finite numbers and a unit quaternion")
    return tf.rigid_from_quaternion(values[:3], values[3:])
