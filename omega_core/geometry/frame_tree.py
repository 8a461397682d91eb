"""The newest transforms between named frames, as TF gives them."""

import numpy as np

from omega_core.geometry import transforms as tf


class FrameTree:
    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, np.ndarray]] = {}

    def add(self, parent: str, child: str, parent_from_child: np.ndarray) -> None:
        self._parents[child.lstrip("/")] = parent.lstrip("/"), parent_from_child

    def lookup(self, target: str, source: str) -> np.ndarray | None:
        """target_from_source, or None if nothing joins them."""
        above_target, above_source = self._ancestors(target), self._ancestors(source)
        common = next((name for name in above_source if name in above_target), None)
        return None if common is None else tf.invert(above_target[common]) @ above_source[common]

    def between(self, target: str, source: str) -> set[str]:
        """The frames whose transforms from their parents `lookup` goes through."""
        return self._ancestors(target).keys() ^ self._ancestors(source).keys()

    def _ancestors(self, name: str) -> dict[str, np.ndarray]:
        """ancestor_from_frame for the frame and each above it."""
        found: dict[str, np.ndarray] = {}
        name, transform = name.lstrip("/"), np.eye(4)
        while name not in found:
            found[name] = transform
            name, step = self._parents.get(name, (name, transform))
            transform = step @ transform
        return found
