"""What goes into the pipeline."""

from dataclasses import dataclass

import numpy as np

from omega_core.errors import OmegaError
from omega_core.geometry.camera import Calibration
from omega_core.geometry.floor import Floor
from omega_core.stamps import nanoseconds


@dataclass(frozen=True, eq=False)
class Frame:
    stamp: int
    """Nanoseconds."""
    image: np.ndarray
    """RGB in uint8, (H, W, 3), as the camera gave them."""
    calibration: Calibration | None = None
    floor: Floor | None = None
    """In metres, for a camera on a ground robot."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "stamp", nanoseconds(self.stamp))
        image = self.image
        if not isinstance(image, np.ndarray):
            raise OmegaError(f"an image must be a NumPy array (H, W, 3), not {type(image).__name__}: decode it first")
        if image.dtype != np.uint8 or image.shape[2:] != (3,):
            raise OmegaError(f"an image must be RGB in uint8 (H, W, 3), not {image.dtype} {image.shape}")

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]


@dataclass(frozen=True, eq=False)
class View:
    """A frame as the network sees it: centred, pinhole, and at the network's size."""

    id: int
    stamp: int
    image: np.ndarray
    turns: int = 0
    """The quarter turns anticlockwise that made the camera's picture upright."""
