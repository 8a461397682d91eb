"""ROS 1 bags."""

import bz2
import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import lz4.frame
from rosbags.interfaces import Connection
from rosbags.rosbag1 import Reader
from rosbags.typesys.msg import normalize_msgtype

from omega_core.io.storage.part import Channel, Part
from omega_core.stamps import SECOND

MAGIC = b"#ROSBAG V2.0\n"
MESSAGE, CHUNK, CONNECTION = b"\2", b"\5", b"\7"
DECOMPRESSORS = {b"bz2": bz2.decompress, b"lz4": lz4.frame.decompress}


class Ros1Part(Part):
    """Through its index or, if the recorder never wrote that, from its start, which `rosbags` cannot do."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            with Reader(path) as reader:
                for connection in reader.connections:
                    self.counts[_channel(connection)] += connection.msgcount
            self._indexed = True
        except Exception:
            self._indexed = False
            self.counts.update(channel for channel, _, _ in self._until_fault(self._scan()))
            self.fault = self.fault or "it has no index"

    def _messages(self, channel: Channel) -> Iterator[tuple[int, bytes]]:
        if not self._indexed:
            yield from ((received, data) for its, received, data in self._scan() if its == channel)
            return
        with Reader(self.path) as reader:
            wanted = [connection for connection in reader.connections if _channel(connection) == channel]
            yield from ((received, data) for _, received, data in reader.messages(wanted))

    def _scan(self) -> Iterator[tuple[Channel, int, bytes]]:
        channels = {}
        with self.path.open("rb") as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise ValueError("it does not begin as a ROS 1 bag")
            for header, data in _records(file):
                if header[b"op"] == CONNECTION:
                    about = {name.decode(): value.decode() for name, value in _fields(data).items()}
                    kind = normalize_msgtype(about["type"])
                    channels[header[b"conn"]] = Channel(header[b"topic"].decode(), kind, about["message_definition"])
                elif header[b"op"] == MESSAGE:
                    seconds, rest = struct.unpack("<II", header[b"time"])
                    yield channels[header[b"conn"]], seconds * SECOND + rest, data


def _channel(connection: Connection) -> Channel:
    return Channel(connection.topic, connection.msgtype, connection.msgdef.data)


def _records(file: BinaryIO) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """A plain chunk is walked straight into, since the last one does not yet state its length."""
    while (header := _fields(_sized(file))) != {}:
        if header[b"op"] != CHUNK:
            yield header, _sized(file)
        elif header[b"compression"] == b"none":
            file.read(4)
        else:
            yield from _records(io.BytesIO(DECOMPRESSORS[header[b"compression"]](_sized(file))))


def _fields(data: bytes) -> dict[bytes, bytes]:
    stream = io.BytesIO(data)
    return dict(field.split(b"=", 1) for field in iter(lambda: _sized(stream), b""))


def _sized(file: BinaryIO) -> bytes:
    length = int.from_bytes(file.read(4), "little")
    if len(data := file.read(length)) < length:
        raise EOFError("it ends inside a record")
    return data
