"""How a dataset's registers were made, and making them the same way on a robot."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from omega_core.errors import OmegaError, first_line
from omega_core.extractor import RegisterExtractor
from omega_core.frame import Frame
from omega_core.geometry.camera import Calibration
from omega_core.io.tables import read_text
from omega_core.settings import Settings
from omega_core.stamps import SECOND

FILE_NAME, FORMAT_VERSION = "meta/omega_registers.json", 1
DEFAULT_NAME = "observation.environment_state"
"""The one vector beside the robot's state that LeRobot's own policies take as they are."""


@dataclass(frozen=True)
class Feature:
    """One flat vector for each frame: the registers of each of `cameras` in turn."""

    name: str
    cameras: list[str]
    fps: float
    calibration: Calibration | None
    model: str
    window: int
    window_period: float
    fingerprint: str

    def frame(self, step: int, image: np.ndarray) -> Frame:
        """Time starts again with each episode."""
        return Frame(round(step * SECOND / self.fps), image, self.calibration)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION} | asdict(self), indent=1)

    @classmethod
    def read(cls, dataset: Path) -> "Feature":
        try:
            fields = json.loads(read_text(dataset / FILE_NAME))
            if fields.pop("format_version") != FORMAT_VERSION:
                raise ValueError("it is from a later release")
            if lens := fields["calibration"]:
                lens |= {name: tuple(value) for name, value in lens.items() if isinstance(value, list)}
                fields["calibration"] = Calibration(**lens)
            return cls(**fields)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise OmegaError(f"{dataset / FILE_NAME} cannot be read ({first_line(error)})") from error


class LiveRegisters:
    """Feeds a policy that was trained on `dataset`. Give it every step's observation, at the dataset's rate."""

    def __init__(self, dataset: str | PathLike[str], **settings: Any) -> None:
        """`settings` may say where the `model` now is, or choose a `device`, `backend` or `threads`."""
        self.feature = feature = Feature.read(Path(dataset))
        own: dict[str, Any] = {"model": feature.model, "window": feature.window, "window_period": feature.window_period}
        self._extractors = {camera: RegisterExtractor(Settings(**own | settings)) for camera in feature.cameras}
        if (found := self._extractors[feature.cameras[0]].network.fingerprint) != feature.fingerprint:
            raise OmegaError(
                f"the fingerprint is {found}, not {feature.fingerprint} as in {dataset}: use the same model"
            )
        self._step = 0

    def reset(self) -> None:
        """Before each episode."""
        self._step = 0
        for extractor in self._extractors.values():
            extractor.reset()

    def push(self, observation: Mapping[str, Any]) -> None:
        """For a step that needs no registers. Images are RGB in uint8 (H, W, 3), under the dataset's keys."""
        if missing := [camera for camera in self._extractors if camera not in observation]:
            raise OmegaError(f"the observation has no {missing[0]}; it has {', '.join(observation)}")
        for camera, extractor in self._extractors.items():
            extractor.push(self.feature.frame(self._step, observation[camera]))
        self._step += 1

    def observe(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """The observation, with the registers added."""
        self.push(observation)
        registers = [extractor.predict().tokens[1:].ravel() for extractor in self._extractors.values()]
        return {**observation, self.feature.name: np.concatenate(registers)}
