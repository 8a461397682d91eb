"""All the files of one bag. They say what they hold, so `metadata.yaml` serves only as a list of them."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from sqlite3 import DatabaseError

import yaml
import zstandard
from natsort import natsorted

from omega_core.errors import OmegaError
from omega_core.io.atomic import writing_to
from omega_core.io.storage import sqlite
from omega_core.io.storage.mcap import McapPart
from omega_core.io.storage.part import Channel, Part
from omega_core.io.storage.ros1 import Ros1Part

KINDS: dict[str, type[Part]] = {".mcap": McapPart, ".db3": sqlite.SqlitePart, ".bag": Ros1Part}


class Recording:
    def __init__(self, path: Path, files: list[Path], listed: tuple[str, ...]) -> None:
        self.listed = listed
        """The files of a recording that was finished properly; else none."""
        self.parts = [KINDS[Path(_bare(file)).suffix.lower()](self._readable(file)) for file in files]
        if not any(part.counts.total() for part in self.parts) and (self.fault or not files):
            raise OmegaError(f"{path} is not a readable bag, or is damaged ({self.fault or 'it has no storage file'})")

    @property
    def fault(self) -> str:
        """Why some of it cannot be read, as far as that has shown yet."""
        found = {part.path.name for part in self.parts}
        missing = (f"{name} is missing" for name in self.listed if name not in found)
        return next((f"{part.path.name}: {part.fault}" for part in self.parts if part.fault), next(missing, ""))

    def messages(self, topic: str) -> Iterator[tuple[Channel, int, bytes]]:
        for part in self.parts:
            for channel in (channel for channel in part.counts if absolute(channel.topic) == topic):
                yield from ((channel, received, data) for received, data in part.messages(channel))

    @cached_property
    def _scratch(self) -> Path:
        folder = tempfile.mkdtemp(prefix="omega-bag-")
        weakref.finalize(self, shutil.rmtree, folder, True)
        return Path(folder)

    def _readable(self, file: Path) -> Path:
        """The file, or a copy if it has to be unpacked or mended."""
        journals = sqlite.journals(file)
        if file.suffix != ".zstd" and not journals:
            return file
        with writing_to(copy := self._scratch / _bare(file)):
            if journals:
                for each in (file, *journals):
                    shutil.copyfile(each, self._scratch / each.name)
                with suppress(DatabaseError):  # it is then read as far as it goes
                    sqlite.apply_journals(copy)
            else:
                with file.open("rb") as packed, copy.open("wb") as plain, suppress(zstandard.ZstdError):
                    zstandard.ZstdDecompressor().copy_stream(packed, plain)
        return copy


def open_recording(path: Path) -> Recording:
    """The last one is kept, so that all who read a compressed bag share one unpacking."""
    files, listed = [path], _listed(path)
    if path.is_dir():  # a file is removed only once its compressed copy is whole
        found = sorted((file for file in path.iterdir() if is_storage(file)), reverse=True)
        named = {_bare(file): file for file in found}
        files = natsorted([named[name] for name in set(listed) if name in named] or named.values())
    states = tuple((file.absolute(), file.stat().st_size, file.stat().st_mtime_ns) for file in files)
    return _kept(path, states, listed)


@lru_cache(1)
def _kept(path: Path, states: tuple[tuple[Path, int, int], ...], listed: tuple[str, ...]) -> Recording:
    return Recording(path, [file for file, *_ in states], listed)


def _listed(path: Path) -> tuple[str, ...]:
    try:
        about = yaml.safe_load((path / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
        return tuple(_bare(Path(name)) for name in about["relative_file_paths"])
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return ()


def is_storage(path: Path) -> bool:
    return Path(_bare(path)).suffix.lower() in KINDS and not path.name.startswith(".") and path.is_file()


def absolute(topic: str) -> str:
    """ROS 1 records a name as it was typed."""
    return "/" + topic.strip("/")


def _bare(path: Path) -> str:
    return path.name.removesuffix(".zstd").removesuffix(".active")
