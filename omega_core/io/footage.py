"""What every kind of input is read as."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from omega_core.errors import OmegaError
from omega_core.frame import Frame

log = logging.getLogger("omega")


@dataclass
class Tally:
    """Kept up by a reader as it goes."""

    total: int | None
    """Frames in the input, readable or not. A video's is what it declares, until it has been read to its end."""
    unreadable: int = 0
    warnings: list[str] = field(default_factory=list)
    """About the input as a whole, for the report."""

    def warn(self, sentence: str) -> None:
        log.warning(sentence)
        self.warnings.append(sentence)

    def skip(self, error: OmegaError, count: int = 1) -> None:
        log.warning("skipped %s: %s", "a frame" if count == 1 else f"{count} frames", error)
        self.unreadable += count


@dataclass(frozen=True)
class Footage:
    frames: Iterator[Frame]
    tally: Tally
    files: Sequence[tuple[int, Path]] = ()
    """Each frame's stamp and file, where it has one of its own."""
    stamped: bool = True
    """False if the stamps were made up."""
