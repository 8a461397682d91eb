"""The network's answers, kept on disk between runs."""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from omega_core import Frame, Reconstructor
from omega_core.io.atomic import replacing
from omega_core.network import Network
from omega_core.network.prediction import Prediction
from omega_core.network.window import Window
from omega_core.offline.run import Run
from omega_core.settings import Settings


class KeptAnswers(Network):
    """A frame keeps the depth that it got the first time, whichever frames were in its window then."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        super().__init__(settings)
        self.settings, self.folder = settings, folder / self.fingerprint

    def fill(self, frames: Iterable[Frame]) -> None:
        """The first time, answer for every frame, because any may be a keyframe after the next change."""
        if not self.folder.exists():
            for _ in Run(Reconstructor(self.settings, self)).play(frames, lambda stamp: True):
                pass

    def predict(self, window: Window, depth: bool = True) -> Prediction:
        if window.newest.id < 0:  # a photograph, whose view depends on the lens that was found for it
            return super().predict(window, depth)
        _, appearance, dense, confidence, sky = self.answer(window, str(window.newest.stamp))
        still = np.tile([0.0, 0, 0, 0, 0, 0, 1, 1, 1], (len(window.views), 1))
        return KeptPrediction(window, still, np.zeros((1, 17, 1)), appearance, dense, confidence, sky=sky, network=self)

    def answer(self, window: Window, name: str) -> tuple[np.ndarray, ...]:
        """The last frame but one in the newest, and the newest frame's appearance, depth, confidence and sky."""
        if not (path := self.folder / (name + "'" * window.newest.turns)).exists():
            got = super().predict(window)
            pooled = got.appearance.mean((0, 1), keepdims=True)
            arrays = got.camera_from_newest(-min(2, len(window.views))), pooled, got.depth, got.confidence, got.sky
            with replacing(path) as scratch:
                scratch.write_bytes(pickle.dumps(arrays))
        return pickle.loads(path.read_bytes())


@dataclass(frozen=True, eq=False)
class KeptPrediction(Prediction):
    """Cameras belong to a window, and are seldom needed. They are worked out when they are."""

    network: KeptAnswers | None = None

    def camera_from_newest(self, index: int) -> np.ndarray:
        pair = self.window.views[index], self.window.newest
        pose, _, depth, *_ = self.network.answer(Window(pair), f"{pair[0].stamp}-{pair[1].stamp}")
        pose[:3, 3] *= np.median(self.depth / depth)
        return pose
