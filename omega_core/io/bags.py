"""ROS 1 and ROS 2 bags, read with no ROS installed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from omega_core.errors import OmegaError, first_line
from omega_core.frame import SECOND, Frame
from omega_core.geometry.camera import Calibration
from omega_core.io import messages
from omega_core.io.footage import Footage

log = logging.getLogger("omega")


@contextmanager
def _opened(path: Path) -> Iterator[AnyReader]:
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            yield reader
    except OmegaError:
        raise
    except Exception as error:  # rosbags lets its storage layers' own errors through
        raise OmegaError(f"{path} is not a readable bag, or is damaged ({first_line(error)})") from error


def read_topic(path: Path, topic: str) -> Iterator[Any]:
    """Messages that have headers. One with no stamp gets the time at which it was recorded."""
    with _opened(path) as reader:
        if topic not in reader.topics:
            raise OmegaError(f"{path} has no topic {topic}; it has {', '.join(reader.topics)}")
        for connection, received, raw in reader.messages(reader.topics[topic].connections):
            message: Any = reader.deserialize(raw, connection.msgtype)
            if not messages.stamp_of(message):
                message.header.stamp.sec, message.header.stamp.nanosec = divmod(received, SECOND)
            yield message


def read_bag(path: Path, topic: str | None = None) -> Footage:
    """The images of one topic, with the calibration on its sibling `camera_info`, as the node would get them."""
    with _opened(path) as reader:
        topics = reader.topics
    images = [name for name, info in topics.items() if info.msgtype in messages.IMAGE_TYPES and info.msgcount]
    pictures = {name.removesuffix("/compressed") for name in images if "depth" not in name.lower()}
    if topic is None and len(pictures) == 1:
        topic = min(name for name in images if name.removesuffix("/compressed") in pictures)
    if topic is None or topic not in images:
        raise OmegaError(f"choose an image topic of {path} with --topic: {', '.join(images) or 'it has none'}")
    info = messages.sibling_camera_info(topic)
    calibrations = (messages.decode_calibration(message, topic) for message in read_topic(path, info))
    calibration = next(filter(None, calibrations), None) if info in topics else None
    return Footage(_frames(path, topic, calibration), topics[topic].msgcount)


def _frames(path: Path, topic: str, calibration: Calibration | None) -> Iterator[Frame]:
    for message in read_topic(path, topic):
        try:
            yield Frame(messages.stamp_of(message), messages.decode_image(message), calibration)
        except OmegaError as error:
            log.warning("skipped a frame: %s", error)
