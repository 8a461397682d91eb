"""Registers alone: the windows that the node makes under the `stamps` rule, with no tracking and no map."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from omega_core.errors import OmegaError
from omega_core.frame import Frame, View
from omega_core.geometry.rectify import Rectifier
from omega_core.io.footage import Tally
from omega_core.network import Network
from omega_core.network.prediction import Prediction
from omega_core.network.window import new_window
from omega_core.odd_frames import same_camera, with_neighbours
from omega_core.sessions import StaleFrame
from omega_core.settings import Settings
from omega_core.stamps import JUMP, SECOND


class RegisterExtractor:
    """For one camera. Call `process` on each frame, or `push` on each and `predict` only when registers are needed."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = replace(settings or Settings(), window_rule="stamps")
        self.network = Network(self.settings)
        self.epoch = -1
        """Rises with each reset, jump back in time or change of camera. No window reaches across one."""
        self._ids = itertools.count()
        self.reset()

    def reset(self) -> None:
        """The next frame begins an episode."""
        self._first: Frame | None = None
        self._window = new_window(self.settings, self.network.config.causal)
        self._last = 0

    def push(self, frame: Frame) -> None:
        if self._first and 0 <= (late := self._last - frame.stamp) <= JUMP:
            raise StaleFrame(f"the stamp is {late / SECOND:.3f} s before or equal to the last frame's")
        if self._first is None or frame.stamp < self._last or not same_camera(frame, self._first):
            self._rectifier = Rectifier(frame.size, frame.calibration, self.network.config)
            self.reset()
            self._first, self.epoch = frame, self.epoch + 1
        if frame.calibration is not None:
            self._rectifier = self._rectifier.refocused(frame.calibration)
        image = self._rectifier.for_network(self._rectifier.rectify(frame.image))
        self._window.push(View(next(self._ids), frame.stamp, image))
        self._last = frame.stamp

    def predict(self) -> Prediction:
        """For the newest frame. Row 0 of its `tokens` is the camera token, and the rest are the registers."""
        if (window := self._window.take()) is None:
            raise OmegaError("no frame has been pushed since the last prediction")
        if not (prediction := self.network.predict(window, depth=False)).is_sound():
            raise OmegaError("the network's output is not finite")
        return prediction

    def process(self, frame: Frame) -> Prediction:
        self.push(frame)
        return self.predict()

    def play(self, frames: Iterable[Frame], tally: Tally) -> Iterator[Prediction]:
        """A recording, without the frames that a reconstruction would drop."""
        for frame, oddity in with_neighbours(frames):
            try:
                if oddity:
                    raise StaleFrame(oddity)
                yield self.process(frame)
            except StaleFrame as error:
                tally.skip(error)
