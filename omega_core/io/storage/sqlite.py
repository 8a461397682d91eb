"""SQLite files."""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from omega_core.io.storage.part import Channel, Part


class SqlitePart(Part):
    """The file's own index is not used: a power loss leaves it in pieces."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._rows: dict[Channel, array] = defaultdict(lambda: array("q"))  # a time and a row number for each
        for channel, received, row in self._until_fault(self._scan()):
            self._rows[channel].extend((received, row))
        self.counts.update({channel: len(rows) // 2 for channel, rows in self._rows.items()})

    def _opened(self) -> closing[sqlite3.Connection]:
        database = sqlite3.connect(f"{self.path.absolute().as_uri()}?immutable=1", uri=True, check_same_thread=False)
        database.execute("PRAGMA writable_schema = ON")  # or a file that is shorter than it states is refused whole
        return closing(database)

    def _scan(self) -> Iterator[tuple[Channel, int, int]]:
        with self._opened() as database:
            channels = {row[0]: Channel(*row[1:]) for row in database.execute("SELECT id, name, type FROM topics")}
            self.counts.update(dict.fromkeys(channels.values(), 0))
            for row, topic, received in database.execute("SELECT id, topic_id, timestamp FROM messages NOT INDEXED"):
                yield channels[topic], int(received), row

    def _messages(self, channel: Channel) -> Iterator[tuple[int, bytes]]:
        with self._opened() as database:
            for received, row in sorted(zip(self._rows[channel][::2], self._rows[channel][1::2], strict=True)):
                yield received, database.execute("SELECT data FROM messages WHERE id = ?", [row]).fetchone()[0]


def journals(path: Path) -> list[Path]:
    """Those that a recorder left beside the file, with its last messages."""
    beside = (path.with_name(path.name + suffix) for suffix in ("-wal", "-journal"))
    return [journal for journal in beside if journal.is_file() and journal.stat().st_size]


def apply_journals(path: Path) -> None:
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = DELETE")
