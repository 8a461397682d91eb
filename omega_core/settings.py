"""The choices that the node, the command line and Python callers share. `config/omega.yaml` explains each."""

import math
import os
from dataclasses import dataclass

from omega_core.errors import OmegaError

DEFAULT_MODEL = "omega-small"
MAX_WINDOW = 64
CHOICES = {
    "backend": ("auto", "torch", "onnxruntime", "tensorrt"),
    "device": ("auto", "cpu", "cuda"),
    "precision": ("auto", "float32"),
    "window_rule": ("motion", "stamps"),
}
RANGES = {
    "threads": (0, 1024),
    "window": (2, MAX_WINDOW),
    "window_period": (0.001, 3600.0),
    "camera_height": (0.0, 1000.0),
    "robot_height": (0.1, 10),
    "max_keyframes": (20, 20_000),
    "max_voxels": (1000, 10_000_000),
}


@dataclass(frozen=True)
class Settings:
    model: str = DEFAULT_MODEL
    backend: str = "auto"
    device: str = "auto"
    precision: str = "auto"
    threads: int = 0
    window: int = 8
    window_rule: str = "motion"
    window_period: float = 0.25
    mask: str = ""
    camera_height: float = 0.0
    loop_closure: bool = True
    localise_only: bool = False
    max_keyframes: int = 2000
    max_voxels: int = 500_000
    robot_height: float = 1.5

    def __post_init__(self) -> None:
        for name in ("model", "mask"):  # either may be given as a Path
            object.__setattr__(self, name, os.fspath(getattr(self, name)))
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise OmegaError(f"{name} must be one of {', '.join(choices)}, not '{getattr(self, name)}'")
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if not (math.isfinite(value) and low <= value <= high):
                raise OmegaError(f"{name} must be from {low} to {high}, not {value}")
