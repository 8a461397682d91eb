"""The network as the pipeline uses it: a checkpoint, on whichever backend is best at the moment."""

import hashlib
import itertools
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from omega_core.frame import View
from omega_core.network import sky
from omega_core.network.backend import Plan
from omega_core.network.backends.provider import Provider
from omega_core.network.model.catalogue import find
from omega_core.network.prediction import Prediction
from omega_core.network.window import Window
from omega_core.settings import Settings

PREPROCESSING = "centred pinhole 1"
"""Change this with any change to what the network is shown for a given frame."""


class Network:
    def __init__(self, settings: Settings, background: bool = False) -> None:
        """`background` builds missing engines in another process meanwhile."""
        source = find(settings.model)
        self.config, self.digest, self._frames = source.config, source.digest, settings.window
        self._lock, self._loose_ids = threading.Lock(), itertools.count(-1, -1)
        self._sky = sky.load(source)
        self._provider = Provider(source, settings, background)
        period = settings.window_period if settings.window_rule == "stamps" else None
        facts = source.digest, self.config.resolution, PREPROCESSING, settings.window, settings.window_rule, period
        self.fingerprint = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    @property
    def backend_name(self) -> str:
        return self._provider.name

    def predict(self, window: Window, depth: bool = True) -> Prediction:
        """Falls back to safer backends. Raises `OmegaError` if none can run this window, and stays usable."""
        with self._lock:
            seen = self._provider.run(self._plan(window.newest), lambda predictor: predictor.predict(window, depth))
        if depth and self._sky is not None:
            return replace(seen, sky=self._sky.mask(seen.appearance, window.newest.image))
        return seen

    def prepare(self, context: Sequence[View]) -> None:
        with self._lock:
            self._provider.run(self._plan(context[0]), lambda predictor: predictor.prepare(context))

    def predict_images(self, images: Iterable[np.ndarray], depth: bool = False) -> Prediction:
        """For a window of images, already at the network's size, that has nothing to do with any other."""
        return self.predict(Window.of(images, self._loose_ids), depth)

    def close(self) -> None:
        self._provider.close()

    def _plan(self, view: View) -> Plan:
        height, width = view.image.shape[:2]
        return Plan(self.config, width, height, self._frames)
