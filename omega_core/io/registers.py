"""The register file: one line of JSON, then a record of fixed size for each frame, so that it streams and maps."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from omega_core.errors import OmegaError, first_line
from omega_core.result import Result
from omega_core.settings import Settings

FORMAT_VERSION = 1
FILE_NAME = "registers.omega"


def _record(header: dict[str, Any]) -> np.dtype:
    return np.dtype(
        [
            ("stamp", "<i8"),
            ("epoch", "<u4"),
            ("complete", "?"),
            ("length", "<u2"),
            ("window", "<i8", (header["window"],)),  # the first `length` are the window's stamps
            ("camera_token", "<f4", (header["width"],)),
            ("registers", "<f4", (16, header["width"])),
        ]
    )


@dataclass(frozen=True, eq=False)
class RegisterFile:
    header: dict[str, Any]
    """`fingerprint`, `window`, `window_rule`, `window_period` and `width`."""
    records: np.ndarray


def read_registers(path: Path) -> RegisterFile:
    """The records stay on disk until they are used."""
    try:
        with path.open("rb") as file:
            line = file.readline(4096)
        header = json.loads(line)
        if (header["format"], header["format_version"]) != ("omega-registers", FORMAT_VERSION):
            raise OmegaError(
                f"{path} has register format {header['format_version']}; this release reads {FORMAT_VERSION}"
            )
        return RegisterFile(header, np.memmap(path, _record(header), "r", len(line)))
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise OmegaError(f"{path} is missing, damaged or not a register file ({first_line(error)})") from error


def append_registers(file: BinaryIO, result: Result, settings: Settings) -> None:
    """Write a frame's record, after the header if the file is empty."""
    if result.prediction is None:
        return
    tokens, window = result.prediction.tokens, result.prediction.window
    header = {"format": "omega-registers", "format_version": FORMAT_VERSION, "fingerprint": result.fingerprint}
    header |= {
        "width": tokens.shape[1],
        **{name: getattr(settings, name) for name in ("window", "window_rule", "window_period")},
    }
    if not file.tell():
        file.write(json.dumps(header).encode() + b"\n")
    stamps = [view.stamp for view in window.views]
    padded = stamps + [0] * (settings.window - len(stamps))
    row = stamps[-1], result.estimate.epoch, window.complete, len(stamps), padded, tokens[0], tokens[1:]
    file.write(np.array(row, _record(header)).tobytes())
