"""ROS 1 and ROS 2 bags, read with no ROS installed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import zstandard
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from omega_core.errors import OmegaError, first_line
from omega_core.frame import Frame
from omega_core.geometry.camera import Calibration
from omega_core.io import messages
from omega_core.io.footage import Footage, Tally
from omega_core.io.levels import Levels
from omega_core.io.messages import IMAGE_TYPES, INFO_TYPE, PACKET_TYPE
from omega_core.io.storage.part import Channel
from omega_core.io.storage.recording import absolute, open_recording
from omega_core.io.video import decode_packets
from omega_core.stamps import SECOND

PACKET_FIELDS = (
    "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\n"
    "bool is_bigendian\nuint8[] data"
)
"""Bags from before Iron hold no definitions."""


@dataclass(frozen=True)
class Topic:
    msgtype: str
    msgcount: int


class Bag:
    def __init__(self, path: Path) -> None:
        self.path, self._recording = path, open_recording(path)
        self.topics: dict[str, Topic] = {}
        """By name, each with a leading slash."""
        for channel, count in (entry for part in self._recording.parts for entry in part.counts.items()):
            before = self.topics.get(absolute(channel.topic), Topic(channel.msgtype, 0))
            self.topics[absolute(channel.topic)] = Topic(before.msgtype, before.msgcount + count)

    def messages(self, topic: str, *kinds: str) -> Iterator[Any]:
        return (message for _, message in self.stamped(topic, *kinds))

    def stamped(self, topic: str, *kinds: str) -> Iterator[tuple[int, Any]]:
        """A message with no stamp of its own gets the time at which it was recorded."""
        if (topic := absolute(topic)) not in self.topics:
            raise OmegaError(f"{self.path} has no topic {topic}; it has {', '.join(self.topics)}")
        if self.topics[topic].msgtype not in kinds:
            raise OmegaError(f"{topic} in {self.path} is {self.topics[topic].msgtype}, not {' or '.join(kinds)}")
        for channel, received, raw in self._recording.messages(topic):
            try:
                message = _deserialiser(channel)(raw)
            except Exception as error:  # rosbags lets its generated code's own errors through
                if self._recording.fault:  # the last blocks of an unfinished file may never have been written
                    return
                raise OmegaError(f"{self.path} has a damaged message on {topic} ({first_line(error)})") from error
            if hasattr(message, "header") and not messages.stamp_of(message):
                message.header.stamp.sec, message.header.stamp.nanosec = divmod(received, SECOND)
            yield messages.stamp_of(message) if hasattr(message, "header") else received, message

    def footage(self, topic: str | None = None, calibrated: bool = True) -> Footage:
        """The images of one topic and, if `calibrated`, its sibling `camera_info`, as the node would get them."""
        topic = self.image_topic(topic)
        tally = Tally(self.topics[topic].msgcount)
        return Footage(self._frames(topic, self._calibrations(topic, tally) if calibrated else iter(()), tally), tally)

    def topics_of(self, *kinds: str) -> list[str]:
        """Those that have messages of these types."""
        return sorted(name for name, topic in self.topics.items() if topic.msgtype in kinds and topic.msgcount)

    def camera_frame(self, topic: str | None) -> str:
        """The images' `frame_id`."""
        if (first := self._first(self.image_topic(topic))) is None:
            raise OmegaError(f"{self.path} has no readable images")
        return first.header.frame_id

    def image_topic(self, topic: str | None) -> str:
        """The one that is named, or else the only camera's."""
        images = self.topics_of(*IMAGE_TYPES)
        if topic is None:
            pictures = [name for name in images if (first := self._first(name)) and not messages.is_depth(first)]
            pictures = [name for name in pictures if "depth" not in messages.words(name)] or pictures
            topic = pictures[0] if len(set(map(messages.base_topic, pictures))) == 1 else None
        if topic is None or absolute(topic) not in images:
            raise OmegaError(f"choose an image topic of {self.path} with --topic: {', '.join(images) or 'it has none'}")
        return absolute(topic)

    def _first(self, topic: str) -> Any:
        return next(self.messages(topic, *IMAGE_TYPES), None)

    def _calibrations(self, topic: str, tally: Tally) -> Iterator[tuple[int, Calibration]]:
        """Invalid ones are passed over, unless there is no other."""
        info, found, fault = messages.sibling_camera_info(topic), False, None
        if (offered := self.topics_of(INFO_TYPE)) and info not in offered:
            tally.warn(f"The bag has no {info}, only {', '.join(offered)}: give --camera or --intrinsics.")
        for stamp, message in self.stamped(info, INFO_TYPE) if info in self.topics else ():
            try:
                if calibration := messages.decode_calibration(message, topic):
                    found = True
                    yield stamp, calibration
            except OmegaError as error:
                fault = error
        if fault and not found:
            raise OmegaError(f"{info} is of no use, so give --camera or --intrinsics: {fault}")

    def _frames(self, topic: str, calibrations: Iterator[tuple[int, Calibration]], tally: Tally) -> Iterator[Frame]:
        """Each has the last calibration stamped at or before it; the first frames have the first."""
        calibration, following, recording = None, next(calibrations, None), self._recording
        seen = 0
        for frame in self._pictures(topic, tally):
            seen += 1
            while following and (calibration is None or following[0] <= frame.stamp):
                calibration, following = following[1], next(calibrations, None)
            yield Frame(frame.stamp, frame.image, calibration)
        if recording.fault and recording.listed:  # it was whole once
            raise OmegaError(f"{self.path} is cut short or damaged after frame {seen} ({recording.fault})")
        if recording.fault:
            tally.warn(f"The recording was cut short or damaged ({recording.fault}): {seen} frames were recovered.")

    def _pictures(self, topic: str, tally: Tally) -> Iterator[Frame]:
        stamped, levels = self.stamped(topic, *IMAGE_TYPES), Levels()
        if (first := self._first(topic)) and (codec := messages.video_codec(first)):
            yield from decode_packets(codec, ((stamp, bytes(message.data)) for stamp, message in stamped), tally)
            return
        for stamp, message in stamped:
            try:
                yield Frame(stamp, messages.decode_image(message, levels))
            except OmegaError as error:
                tally.skip(error)


@lru_cache(64)
def _deserialiser(channel: Channel) -> Callable[[bytes], Any]:
    """Only the types that are read are looked at, so that no other in the bag can get in the way."""
    if channel.ros1_definition is not None:
        own = get_typestore(Stores.EMPTY)
        own.register(get_types_from_msg(channel.ros1_definition, channel.msgtype))
        return lambda raw: own.deserialize_ros1(raw, channel.msgtype)
    store, packed = get_typestore(Stores.ROS2_HUMBLE), zstandard.FRAME_HEADER
    store.register(get_types_from_msg(PACKET_FIELDS, PACKET_TYPE))
    return lambda raw: store.deserialize_cdr(_unpacked(raw) if raw.startswith(packed) else raw, channel.msgtype)


def _unpacked(raw: bytes) -> bytes:
    return zstandard.ZstdDecompressor().decompressobj().decompress(raw)
