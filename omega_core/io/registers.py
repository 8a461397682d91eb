"""The register file: one line of JSON, then a record of fixed size for each frame, so that it streams and maps."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from omega_core.errors import OmegaError, first_line
from omega_core.settings import Settings

FORMAT_VERSION = 3
"""Version 1 has no checksums. Before version 3 there are always 16 registers."""
FILE_NAME = "registers.omega"
WINDOW_RULE = ("window", "window_rule", "window_period")


def _record(header: dict[str, Any]) -> np.dtype:
    fields: list[Any] = [
        ("stamp", "<i8"),
        ("epoch", "<u4"),
        ("complete", "?"),
        ("length", "<u2"),
        ("window", "<i8", (header["window"],)),  # the first `length` are the window's stamps
        ("camera_token", "<f4", (header["width"],)),
        ("registers", "<f4", (header.get("registers", 16), header["width"])),
    ]
    return np.dtype(fields + [("checksum", "<u4")] * (header["format_version"] > 1))


@dataclass(frozen=True, eq=False)
class RegisterFile:
    header: dict[str, Any]
    """`fingerprint`, `window`, `window_rule`, `window_period` and `width`."""
    records: np.ndarray


def read_registers(path: str | PathLike[str]) -> RegisterFile:
    """The records are checked, and then stay on disk until they are used."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            line = file.readline(4096)
        header = json.loads(line)
        if header["format"] != "omega-registers" or not isinstance(header["fingerprint"], str):
            raise ValueError("its first line is of another kind")
        if (version := header["format_version"]) not in (1, 2, FORMAT_VERSION):
            raise OmegaError(f"{path} has register format {version!r}; this release reads up to {FORMAT_VERSION}")
        Settings(**{name: header[name] for name in WINDOW_RULE})
        records = np.memmap(path, _record(header), "r", len(line))
        _check(np.asarray(records), line, header)
    except (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise OmegaError(f"{path} is missing, damaged or not a register file ({first_line(error)})") from error
    return RegisterFile(header, records)


def _check(records: np.ndarray, line: bytes, header: dict[str, Any]) -> None:
    if not records["registers"].size:
        raise ValueError("it holds no registers")
    checksum = zlib.crc32(line)
    for index, record in enumerate(records):
        checksum = zlib.crc32(record.tobytes()[:-4], checksum)
        if header["format_version"] > 1 and checksum != record["checksum"]:
            raise ValueError(f"record {index} does not match its checksum")
        if not 0 < record["length"] <= header["window"]:
            raise ValueError(f"record {index} has a window of {record['length']} frames")
        if not (np.isfinite(record["registers"]).all() and np.isfinite(record["camera_token"]).all()):
            raise ValueError(f"record {index} is not finite")


class RegisterWriter:
    """Each record ends with the CRC-32 of the header and of the records so far, less their checksums."""

    def __init__(self, file: BinaryIO, settings: Settings) -> None:
        self._file, self._checksum = file, 0
        self._header = {"format": "omega-registers", "format_version": FORMAT_VERSION}
        self._header |= {name: getattr(settings, name) for name in WINDOW_RULE}
        self._window = settings.window

    def add(self, tokens: np.ndarray, window: Sequence[int], complete: bool, epoch: int, fingerprint: str) -> None:
        """`tokens` are the camera token, then the registers, of the frame whose stamp ends `window`."""
        header = self._header | {"fingerprint": fingerprint, "width": tokens.shape[1], "registers": len(tokens) - 1}
        if not self._file.tell():
            self._write(json.dumps(header).encode() + b"\n")
        padded = [*window, *[0] * (self._window - len(window))]
        row = window[-1], epoch, complete, len(window), padded, tokens[0], tokens[1:], 0
        self._write(np.array(row, _record(header)).tobytes()[:-4])
        self._file.write(self._checksum.to_bytes(4, "little"))

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._checksum = zlib.crc32(data, self._checksum)
