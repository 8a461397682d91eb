"""What ONNX Runtime and TensorRT have in common: each turns an exported stage into an engine that can be run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from omega_core.network.backend import Array, Backend, Plan

Engine = Callable[..., list[Array]]
Example = Sequence[np.ndarray]
"""A stage's inputs."""


class Compiler(ABC):
    name: str
    identity: str
    """Whatever makes an engine unfit when it changes: the library's version and the processor."""
    builds_shipped = False
    """Whether it can build from the graphs that are shipped with the bundled model."""

    @abstractmethod
    def precisions(self, stage: str) -> tuple[str, ...]:
        """Fastest first, ending in `float32`."""

    @abstractmethod
    def build(self, onnx: Path, precision: str, folder: Path, examples: Sequence[Example]) -> None:
        """Leave an engine in `folder`."""

    @abstractmethod
    def load(self, folder: Path) -> Engine: ...

    @abstractmethod
    def backend(self, plan: Plan, name: str, engines: dict[str, Engine]) -> Backend: ...
