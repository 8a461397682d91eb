"""What every backend offers: the network's stages, for one image size and window length."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from omega_core.network.model.config import Config

Array = Any
"""A backend's own array, NumPy or PyTorch. Tokens stay in this form, and on their device, between stages."""

Signature = list[tuple[tuple[int, ...], str]]


@dataclass(frozen=True)
class Plan:
    """The static shapes of the stages."""

    config: Config
    width: int
    height: int
    frames: int

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of patches."""
        return self.height // self.config.patch, self.width // self.config.patch

    def inputs(self) -> dict[str, Signature]:
        """Each stage's input shapes and types. `stages.py` says what they mean."""
        config, grid = self.config, self.grid
        count = ((1,), "int32")
        stages: dict[str, Signature] = {"encode": [((self.height, self.width, 3), "uint8")]}
        if config.causal:
            cache = (self.frames, config.leading, config.memory_width)
            stages["fuse"] = [((1, *grid, config.width), "float32"), (cache, "float32"), count]
        else:
            stages["fuse"] = [((self.frames, *grid, config.width), "float32"), count]
        stages["depth"] = [((4, *grid, 2 * config.width), "float32")]
        if config.text_width:
            stages["text"] = [((self.frames, config.leading, 2 * config.width), "float32"), count]
        return stages


class Backend(ABC):
    static = True
    """Whether a window that is still filling must be padded to its full length."""

    def __init__(self, plan: Plan, name: str) -> None:
        self.plan, self.name = plan, name

    @abstractmethod
    def run(self, stage: str, *inputs: Array) -> list[Array]:
        """Inputs may also be NumPy arrays. Outputs belong to the caller."""

    def zeros(self, *shape: int) -> Array:
        return np.zeros(shape, np.float32)

    def numpy(self, array: Array) -> np.ndarray:
        return array
