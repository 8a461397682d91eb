"""What the network gives for one window."""

from dataclasses import dataclass

import numpy as np

from omega_core.geometry.transforms import invert, rigid_from_quaternion
from omega_core.network.window import Window


@dataclass(frozen=True, eq=False)
class Prediction:
    """The network's answer for a window, in that window's own origin and unit."""

    window: Window
    cameras: np.ndarray
    """(S, 9): camera_from_first as translation and xyzw quaternion; vertical and horizontal view in radians."""
    window_tokens: np.ndarray
    """(S, 1 + registers, 2 width): each frame's camera token, then its registers."""
    appearance: np.ndarray
    """(h, w, width): the newest frame's encoder tokens."""
    depth: np.ndarray | None = None
    """(H, W), of the newest frame."""
    confidence: np.ndarray | None = None
    early: np.ndarray | None = None
    """(h, w, width): the newest frame's patch tokens after the first round that the dense head reads."""
    embedding: np.ndarray | None = None
    sky: np.ndarray | None = None
    """(H, W) bool, on the grid of `depth` and set with it. None for a model that has no sky head."""

    @property
    def tokens(self) -> np.ndarray:
        """The newest frame's."""
        return self.window_tokens[-1]

    def is_sound(self) -> bool:
        arrays = [self.cameras, self.tokens, self.appearance, self.depth, self.confidence, self.embedding]
        finite = all(array is None or np.isfinite(array).all() for array in arrays)
        turns = np.linalg.norm(self.cameras[:, 3:7], axis=1).min() > 1e-6
        return bool(finite and turns and (self.depth is None or self.depth.min() > 0))

    def camera_from_newest(self, index: int) -> np.ndarray:
        camera, newest = (rigid_from_quaternion(row[:3], row[3:7]) for row in self.cameras[[index, -1]])
        return camera @ invert(newest)


@dataclass(frozen=True, eq=False)
class Failure:
    """In place of a prediction that could not be made, or was not finite."""

    window: Window
    reason: str
