"""What every kind of storage file offers."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from omega_core.errors import first_line

T = TypeVar("T")
UNWRITTEN = bytes(4096)
"""What a file system gives for a block that had not reached the disk."""


@dataclass(frozen=True)
class Channel:
    topic: str
    msgtype: str
    ros1_definition: str | None = None
    """None for a ROS 2 message."""


class Part:
    """One file of a bag."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.counts: Counter[Channel] = Counter()
        self.fault = ""
        """Why it could not be read to a proper end."""

    def messages(self, channel: Channel) -> Iterator[tuple[int, bytes]]:
        """Each with the time at which it was recorded."""
        last = None
        for message in self._until_fault(self._messages(channel)):
            yield from [last] if last else []
            last = message
        if last and not (self.fault and last[1].endswith(UNWRITTEN)):
            yield last

    def _messages(self, channel: Channel) -> Iterator[tuple[int, bytes]]:
        raise NotImplementedError

    def _until_fault(self, items: Iterable[T]) -> Iterator[T]:
        try:
            yield from items
        except Exception as error:  # each library and each decompressor has types of its own
            self.fault = self.fault or first_line(error)
