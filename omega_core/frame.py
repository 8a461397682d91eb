"""What goes into the pipeline."""

from dataclasses import dataclass

import numpy as np

from omega_core.geometry.camera import Calibration

SECOND = 1_000_000_000
"""Stamps are integer nanoseconds throughout."""
SAME_MOMENT = SECOND // 50


def same_moment(stamps: np.ndarray, stamp: int) -> int | None:
    """The one of `stamps` that was taken together with `stamp`, if any was."""
    nearest = int(stamps[np.abs(stamps - stamp).argmin()])
    return nearest if abs(nearest - stamp) <= SAME_MOMENT else None


@dataclass(frozen=True, eq=False)
class Frame:
    stamp: int
    image: np.ndarray
    """RGB bytes, (H, W, 3), as the camera gave them."""
    calibration: Calibration | None = None


@dataclass(frozen=True, eq=False)
class View:
    """A frame as the network sees it: centred, pinhole, and at the network's size."""

    id: int
    stamp: int
    image: np.ndarray
