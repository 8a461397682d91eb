"""A training window."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Sample:
    images: np.ndarray
    """(S, H, W, 3) RGB bytes, of a centred pinhole camera."""
    depth: np.ndarray
    """(S, H, W) along z, in the unit of the poses. 0 where unknown, infinite for sky."""
    poses: np.ndarray
    """(S, 4, 4) world_from_camera, with optical axes. NaN in unlabelled footage."""
    focal: np.ndarray
    """(2,) fx and fy in pixels."""


class Batch(NamedTuple):
    """Samples stacked, with images as floats in [0, 1], (B, S, 3, H, W)."""

    images: Tensor
    depth: Tensor
    poses: Tensor
    focal: Tensor


class Source(Protocol):
    labelled: bool

    def sample(self, rng: np.random.Generator, frames: int, size: tuple[int, int], held_out: bool) -> Sample:
        """A window of (width, height) pixels. Raises `OmegaError`, naming the file, for one that is bad."""
