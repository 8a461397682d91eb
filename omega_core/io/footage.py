"""What every kind of input is read as."""

from collections.abc import Iterator
from dataclasses import dataclass

from omega_core.frame import Frame


@dataclass(frozen=True)
class Footage:
    frames: Iterator[Frame]
    count: int | None
    photos: bool = False
    """A few pictures with no stamps, which may be in any order."""
