"""The text tables of the TUM layout: lists of files, and trajectories."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import TextIO

import numpy as np

from omega_core.errors import OmegaError
from omega_core.geometry import transforms as tf
from omega_core.stamps import SECOND, same_moment

LONGEST_LINE = 1 << 16
SPOILT = r'"*#(N/A|[A-Z/0]+[!?]|#+"?[,;\s]+"?(-?\d|\S+\.\w+"?$))'
"""What a spreadsheet leaves in place of a stamp, and is no comment: #VALUE!, or #### before the rest of a row."""
DATA = r"(?i)\d|\b(nan|inf)\b|\w\.(png|jpe?g|tiff?|bmp|webp|p[pg]m|hei[cf]|hif|avif)\b"
"""What no line of column names has."""


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except (OSError, UnicodeError) as error:
        raise OmegaError(f"cannot read {path}: {getattr(error, 'strerror', None) or 'it is not UTF-8 text'}") from error


def read_text(path: Path, most: int = 1 << 26) -> str:
    with _opened(path) as file:
        text = file.read(most + 1)
    if len(text) > most:
        raise OmegaError(f"{path} is too large for what it should hold: over {most:,} characters")
    return text


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    with _opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
            if len(line) == LONGEST_LINE or "\0" in line:
                raise OmegaError(f"{path}, line {number}: this is not a line of a text table")
            yield f"{path}, line {number}", line


def rows(path: Path, columns: int = 0) -> Iterator[tuple[str, list[str]]]:
    """Each line's place, for errors, and its fields. A first line of column names is left out."""
    first = True
    for where, line in _lines(path):
        line = line.strip(" \t,;\n")
        if line and (not re.match('"*#', line) or re.match(SPOILT, line)):
            if "." not in line and re.search(r"\d,\d", line) and re.search(r'\d"?[;\s]+"?-?\d', line):
                raise OmegaError(f"{where}: write numbers with a decimal point, not a comma")
            fields = [field.strip('"') for field in re.split(r"\s*[,;]\s*|\s+", line, maxsplit=max(columns - 1, 0))]
            if not (first and not re.search(DATA, line)):
                yield where, fields
            first = False


def numbers(where: str, fields: list[str]) -> list[float]:
    try:
        values = [float(field) for field in fields]
    except ValueError as error:
        raise OmegaError(f"{where}: {error}") from error
    if not np.isfinite(values).all():
        raise OmegaError(f"{where}: a number is not finite")
    return values


def parse_stamp(where: str, text: str, unit: int = SECOND) -> int:
    """`unit` is `SECOND`, or 1 for nanoseconds."""
    if abs(value := numbers(where, [text])[0]) * unit > 9e18:
        raise OmegaError(f"{where}: the stamp {text} is not in {'seconds' if unit == SECOND else 'nanoseconds'}")
    return int(Decimal(text) * unit) if value else 0  # Decimal refuses exponents that float rounds to zero


def format_stamp(stamp: int) -> str:
    """Seconds, with six decimals or as many more as it takes."""
    return f"{Decimal(stamp).scaleb(-9):.{9 if stamp % 1000 else 6}f}"


def read_listing(path: Path, folder: Path | None = None, unit: int = SECOND) -> list[tuple[int, Path]]:
    """Lines of `stamp filename`, in order of time. Names start from `folder`, or else from the list's own."""
    listing = []
    for where, fields in rows(path, columns=2):
        if len(fields) != 2:
            raise OmegaError(f"{where}: expected a stamp and a file name")
        listing.append((parse_stamp(where, fields[0], unit), (folder or path.parent) / fields[1].replace("\\", "/")))
    return sorted(listing)


def depth_by_frame(folder: Path) -> dict[int, Path]:
    """The files of a TUM folder's `depth.txt`, by the stamp of the frame taken at the same moment."""
    frames, found = np.array([stamp for stamp, _ in read_listing(folder / "rgb.txt")]), {}
    for stamp, path in read_listing(folder / "depth.txt") if (folder / "depth.txt").exists() and len(frames) else ():
        if (frame := same_moment(frames, stamp)) is not None:
            found[frame] = path
    return found


def read_series(path: Path, width: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Lines of a stamp and `width` numbers, as stamps (N,) and values (N, width) in order of time."""
    table = []
    for where, fields in rows(path):
        width = width or max(len(fields) - 1, 1)
        if len(fields) != 1 + width:
            raise OmegaError(f"{where}: expected {1 + width} numbers, beginning with a stamp, not {len(fields)}")
        table.append((parse_stamp(where, fields[0]), numbers(where, fields[1:])))
    if not table:
        raise OmegaError(f"{path} holds no rows")
    stamps, values = zip(*sorted(table), strict=True)
    return np.array(stamps), np.array(values)


def read_trajectory(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Lines of `stamp tx ty tz qx qy qz qw`, as stamps (N,) and poses (N, 4, 4) in order of time."""
    stamps, values = read_series(path, 7)
    if len(bad := stamps[np.abs(np.linalg.norm(values[:, 3:], axis=1) - 1) > 0.05]):
        raise OmegaError(f"{path}: the last four numbers at {format_stamp(int(bad[0]))} are not a unit quaternion")
    return stamps, tf.rigid_from_quaternion(values[:, :3], values[:, 3:])


def pose_line(stamp: int, pose: np.ndarray) -> str:
    return " ".join([format_stamp(stamp), *(f"{value:.7f}" for value in (*pose[:3, 3], *tf.quaternion(pose)))]) + "\n"
