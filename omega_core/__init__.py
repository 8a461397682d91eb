"""Pose, depth and scene tokens from one camera. Nothing in this package imports ROS."""

import os
from importlib import import_module
from typing import Any

# Both libraries report on their users by default, and read these once, as they load. Child processes inherit them.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

_HOMES = {
    "Calibration": "geometry.camera",
    "Frame": "frame",
    "LiveRegisters": "lerobot.feature",
    "OmegaError": "errors",
    "Reconstructor": "reconstructor",
    "RegisterExtractor": "extractor",
    "Result": "result",
    "Settings": "settings",
    "State": "result",
    "open_footage": "io.sources",
    "read_calibration": "io.calibration",
    "read_registers": "io.registers",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """The main names load on first use, so that `omega doctor` starts where NumPy or OpenCV does not."""
    if name not in _HOMES:
        raise AttributeError(f"module 'omega_core' has no attribute '{name}'")
    return getattr(import_module(f"omega_core.{_HOMES[name]}"), name)
