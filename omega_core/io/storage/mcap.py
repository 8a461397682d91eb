"""MCAP files."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mcap import records
from mcap.reader import NonSeekingReader, SeekingReader
from rosbags.typesys.msg import normalize_msgtype

from omega_core.io.storage.part import Channel, Part


class McapPart(Part):
    """Through its index or, if the recorder never wrote that, from its start."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._indexed, summary = False, None
        with suppress(Exception), path.open("rb") as file:
            summary = SeekingReader(file).get_summary()
        if summary and summary.statistics and summary.chunk_indexes and summary.channels:
            self._indexed, counts = True, summary.statistics.channel_message_counts
            for each in summary.channels.values():
                self.counts[_channel(summary.schemas.get(each.schema_id), each)] += counts.get(each.id, 0)
        else:
            self.counts.update(channel for channel, _ in self._until_fault(self._read(None)))

    def _messages(self, channel: Channel) -> Iterator[tuple[int, bytes]]:
        return ((message.log_time, message.data) for its, message in self._read([channel.topic]) if its == channel)

    def _read(self, topics: list[str] | None) -> Iterator[tuple[Channel, records.Message]]:
        with self.path.open("rb") as file:
            reader = (SeekingReader if self._indexed else NonSeekingReader)(file, validate_crcs=True)
            for schema, channel, message in reader.iter_messages(topics, log_time_order=self._indexed):
                yield _channel(schema, channel), message


def _channel(schema: records.Schema | None, channel: records.Channel) -> Channel:
    if schema and channel.message_encoding == "ros1":
        return Channel(channel.topic, normalize_msgtype(schema.name), schema.data.decode())
    return Channel(channel.topic, schema.name if schema and channel.message_encoding == "cdr" else "not a ROS message")
