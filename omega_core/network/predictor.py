"""Running the network on one window after another, without computing any frame twice."""

from collections.abc import Sequence

import numpy as np

from omega_core.frame import View
from omega_core.network.backend import Array, Backend
from omega_core.network.prediction import Prediction
from omega_core.network.window import Window


class Predictor:
    """Keeps each frame's encoding while it is in the window and, for causal weights, its keys and values."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.plan = backend, backend.plan
        self._patches: dict[int, Array] = {}
        self._cached: list[int] = []
        self._cameras = backend.zeros(self.plan.frames, 9)
        self._tokens = backend.zeros(self.plan.frames, self.plan.config.leading, 2 * self.plan.config.width)
        self._slots = backend.zeros(*self.plan.inputs()["fuse"][1 if self.plan.config.causal else 0][0])

    def prepare(self, context: Sequence[View]) -> None:
        """Do the work on a window that does not depend on its newest frame."""
        self._encode(context)
        for slot, view in enumerate(context if self.plan.config.causal else ()):
            if self._cached[slot : slot + 1] != [view.id]:
                self._extend(slot, view.id)

    def predict(self, window: Window, depth: bool = True) -> Prediction:
        """`depth=False` skips the dense head."""
        backend, config, ids = self.backend, self.plan.config, [view.id for view in window.views]
        self.prepare(window.views[:-1])
        self._encode(window.views)
        taps = self._extend(len(ids) - 1, ids[-1]) if config.causal else self._fuse(ids)
        dense = [backend.numpy(array) for array in backend.run("depth", taps)] if depth else [None, None]
        embedding = self._run_on_window("text", self._tokens, len(ids))[0] if config.text_width else None
        prediction = Prediction(
            window,
            cameras=np.array(backend.numpy(self._cameras[: len(ids)]), np.float64),
            window_tokens=np.array(backend.numpy(self._tokens[: len(ids)])),
            appearance=backend.numpy(self._patches[ids[-1]][0]),
            depth=dense[0],
            confidence=dense[1],
            early=backend.numpy(taps[0, ..., : config.width]) if depth else None,
            embedding=None if embedding is None else backend.numpy(embedding),
        )
        if not prediction.is_sound():  # a NaN in the cache would outlive the window that made it
            self._patches, self._cached, self._tokens[:], self._slots[:] = {}, [], 0, 0
        return prediction

    def _encode(self, views: Sequence[View]) -> None:
        """Frames that have left the window are forgotten."""
        self._patches = {
            view.id: self._patches[view.id] if view.id in self._patches else self.backend.run("encode", view.image)[0]
            for view in views
        }

    def _fuse(self, ids: list[int]) -> Array:
        for slot, key in enumerate(ids):
            self._slots[slot] = self._patches[key][0]
        cameras, tokens, taps = self._run_on_window("fuse", self._slots, len(ids))
        self._cameras[: len(ids)] = cameras[: len(ids)]
        self._tokens[: len(ids)] = tokens[: len(ids)]
        return taps

    def _extend(self, slot: int, key: int) -> Array:
        """Run one frame after the first `slot` of the cache."""
        inputs = self._patches[key], self._slots, np.array([slot], np.int32)
        camera, tokens, taps, entry = self.backend.run("fuse", *inputs)
        self._cameras[slot], self._tokens[slot], self._slots[slot] = camera[0], tokens[0], entry[0]
        self._cached[slot:] = [key]
        return taps

    def _run_on_window(self, stage: str, slots: Array, count: int) -> list[Array]:
        return self.backend.run(stage, slots if self.backend.static else slots[:count], np.array([count], np.int32))
