"""ROS 1 and ROS 2 bags, read with no ROS installed."""

import logging
from collections.abc import Iterator
from pathlib import Path

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from omega_core.errors import OmegaError, first_line
from omega_core.frame import Frame
from omega_core.geometry.camera import Calibration
from omega_core.io import messages
from omega_core.io.footage import Footage

log = logging.getLogger("omega")


def read_bag(path: Path, topic: str | None = None) -> Footage:
    """The images of one topic, with the calibration on its sibling `camera_info`, as the node would get them."""
    try:
        reader = AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE))
        reader.open()
    except Exception as error:  # rosbags lets its storage layers' own errors through
        raise OmegaError(f"{path} is not a readable bag ({first_line(error)})") from error
    images = {
        name: info for name, info in reader.topics.items() if info.msgtype in messages.IMAGE_TYPES and info.msgcount
    }
    pictures = [
        name
        for name in images
        if "depth" not in name.lower() and name.removesuffix("/compressed") not in set(images) - {name}
    ]
    topic = topic or (pictures[0] if len(pictures) == 1 else None)
    if topic is None or topic not in images:
        reader.close()
        raise OmegaError(
            f"choose an image topic of {path} with --topic: {', '.join(images)}" if images else f"{path} has no images"
        )
    return Footage(_frames(reader, path, topic), images[topic].msgcount)


def _frames(reader: AnyReader, path: Path, topic: str) -> Iterator[Frame]:
    try:
        calibration = _calibration(reader, topic)
        for connection, received, raw in reader.messages(reader.topics[topic].connections):
            message = reader.deserialize(raw, connection.msgtype)
            try:
                yield Frame(messages.stamp_of(message) or received, messages.decode_image(message), calibration)
            except OmegaError as error:
                log.warning("skipped a frame: %s", error)
    except OmegaError:
        raise
    except Exception as error:
        raise OmegaError(f"{path} is damaged ({first_line(error)})") from error
    finally:
        reader.close()


def _calibration(reader: AnyReader, topic: str) -> Calibration | None:
    info = reader.topics.get(messages.sibling_camera_info(topic))
    for connection, _, raw in reader.messages(info.connections) if info else ():
        if calibration := messages.decode_calibration(reader.deserialize(raw, connection.msgtype), topic):
            return calibration
    return None
