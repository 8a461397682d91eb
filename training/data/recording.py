"""Windows from anything that is a sequence of pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from omega_core.errors import OmegaError
from omega_core.geometry.camera import Calibration, Pinhole
from omega_core.geometry.rectify import guessed_lens, lookup
from training.data.sample import Sample

HELD_OUT = 0.15
"""The share at the end of each recording that is never trained on."""


@dataclass(frozen=True, eq=False)
class Still:
    """One frame, read only when it is used."""

    name: str
    image: Callable[[], np.ndarray]
    calibration: Calibration | None = None
    pose: np.ndarray | None = None
    depth: Callable[[], np.ndarray] | None = None
    """At any size, registered to the image."""


class Recording:
    def __init__(self, name: str, stills: Sequence[Still], stride: int, labels: bool) -> None:
        """Windows step by up to `stride` frames. With `labels`, only frames that have them are used, if any do."""
        usable = [still for still in stills if labels and still.calibration and still.pose is not None and still.depth]
        self.labelled, self.stills, self.stride = bool(usable), usable or stills, stride
        if len(self.stills) < 4:
            raise OmegaError(f"{name} has only {len(self.stills)} usable frames")

    def sample(self, rng: np.random.Generator, frames: int, size: tuple[int, int], held_out: bool) -> Sample:
        split = len(self.stills) - max(2, round(HELD_OUT * len(self.stills)))
        part = self.stills[split:] if held_out else self.stills[:split]
        step = min(rng.uniform(1, self.stride), (len(part) - 1) / max(frames - 1, 1))
        indices = (
            (rng.uniform(0, max(len(part) - 1 - step * (frames - 1), 0)) + step * np.arange(frames)).round().astype(int)
        )
        stills = [part[index] for index in indices[:: rng.choice([1, -1])]]
        images = [still.image() for still in stills]
        lenses = [
            (s.calibration or guessed_lens(*image.shape[1::-1])).fitted(*image.shape[1::-1])
            for s, image in zip(stills, images, strict=True)
        ]
        focal = max(_filling_focal(lens, size) for lens in lenses) * rng.uniform(1, 1.2)
        camera = Pinhole(*size, focal, focal)
        return Sample(
            np.array([_resample(image, lens, camera) for image, lens in zip(images, lenses, strict=True)]),
            np.array([self._depth(still, lens, camera) for still, lens in zip(stills, lenses, strict=True)]),
            np.array([still.pose if self.labelled else np.full((4, 4), np.nan) for still in stills]),
            camera.focal,
        )

    def _depth(self, still: Still, lens: Calibration, camera: Pinhole) -> np.ndarray:
        if not (self.labelled and still.depth):
            return np.zeros(camera.size[::-1], np.float32)
        depth = np.nan_to_num(still.depth(), posinf=0).clip(0)
        return cv2.remap(depth, lookup(lens, camera, depth.shape[1::-1]), None, cv2.INTER_NEAREST)


def _filling_focal(lens: Calibration, size: tuple[int, int]) -> float:
    """The shortest focal length at which a centred view of this size stays inside the image."""
    assert lens.size is not None
    half = min(lens.cx + 0.5, lens.size[0] - lens.cx - 0.5), min(lens.cy + 0.5, lens.size[1] - lens.cy - 0.5)
    return max(size[0] / 2 * lens.fx / half[0], size[1] / 2 * lens.fy / half[1])


def _resample(image: np.ndarray, lens: Calibration, camera: Pinhole) -> np.ndarray:
    """Through twice the size, so that the result is averaged and not merely sampled."""
    double = camera.resized(2 * camera.width, 2 * camera.height)
    zoom = min(1, double.fx / lens.fx)
    image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    view = cv2.remap(
        image, lookup(lens, double, image.shape[1::-1]), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return cv2.resize(view, camera.size, interpolation=cv2.INTER_AREA)
