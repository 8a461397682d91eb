"""The original VGGT's point and track heads, on one window of images at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike, fspath

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.geometry.rectify import check_size
from omega_core.network.backends import choice, machine
from omega_core.network.model import checkpoint
from omega_core.network.model.catalogue import find
from omega_core.settings import MAX_WINDOW, Settings

MOST_QUERIES = 4096
"""Each costs 40 kB a frame."""


@dataclass(frozen=True, eq=False)
class Tracks:
    positions: np.ndarray
    """(S, N, 2) as x and y, in the images' own pixels."""
    visibility: np.ndarray
    """(S, N), from 0 to 1. The authors keep points whose visibility and confidence are both over 0.2."""
    confidence: np.ndarray


@dataclass(frozen=True, eq=False)
class PointMaps:
    points: np.ndarray
    """(S, H, W, 3) on the network's grid, in the first camera's frame and the window's own unit."""
    confidence: np.ndarray
    """(S, H, W), at least 1."""


class PointNetwork:
    """Images are RGB bytes (H, W, 3) of one size, from 1:2 to 2:1 in shape, with no distortion."""

    def __init__(self, model: str | PathLike[str] = "vggt-1b", device: str = "auto") -> None:
        self._device = choice.device(Settings(device=device))
        source = find(fspath(model))
        if not (source.config.point_head and source.config.track_width):
            raise OmegaError(f"{model} has no point and track heads: vggt-1b and vggt-1b-commercial have them")
        self._network, self.config = checkpoint.load(source).to(self._device), source.config

    @torch.no_grad()
    def track(self, images: Sequence[np.ndarray], queries: ArrayLike) -> Tracks:
        """Follow (N, 2) pixels of the first image, as x and y, through all. The points influence each other."""
        size, pixels = _size(images), np.asarray(queries, np.float32)
        if pixels.shape[1:] != (2,) or not 0 < len(pixels) <= MOST_QUERIES:
            raise OmegaError(f"queries must be (N, 2) with N from 1 to {MOST_QUERIES}, not {pixels.shape}")
        if not ((pixels >= -0.5) & (pixels <= np.array(size) - 0.5)).all():
            raise OmegaError(f"queries must be x and y inside the first image, which is {size[0]}x{size[1]}")
        zoom = np.divide(self.config.input_size(*size), size, dtype=np.float32)
        assert self._network.track_head is not None
        followed = self._network.track_head(
            self._taps(images), torch.tensor((pixels + 0.5) * zoom - 0.5).to(self._device)
        )
        positions, visibility, confidence = (part.cpu().numpy() for part in followed)
        return Tracks((positions[-1] + 0.5) / zoom - 0.5, visibility, confidence)

    @torch.no_grad()
    def point_maps(self, images: Sequence[np.ndarray]) -> PointMaps:
        assert self._network.point_head is not None
        taps = self._taps(images)
        frames = [self._network.point_head([tap[[index]] for tap in taps]) for index in range(len(images))]
        return PointMaps(*(torch.cat(parts).cpu().numpy() for parts in zip(*frames, strict=True)))

    def _taps(self, images: Sequence[np.ndarray]) -> list[Tensor]:
        size = self.config.input_size(*_size(images))
        shown = np.array([Image.fromarray(image).resize(size, Image.Resampling.BICUBIC) for image in images])
        window = torch.from_numpy(shown).to(self._device).permute(0, 3, 1, 2) / 255
        with torch.autocast(self._device, torch.bfloat16, self._device == "cuda" and machine.has_bfloat16("cuda")):
            return [tap[0].float() for tap in self._network.fuse(self._network.encode(window)[None]).taps]


def _size(images: Sequence[np.ndarray]) -> tuple[int, int]:
    if not 0 < len(images) <= MAX_WINDOW:
        raise OmegaError(f"a window is 1 to {MAX_WINDOW} images, not {len(images)}")
    (width, height), *others = {Frame(0, image).size for image in images}
    if others:
        raise OmegaError("the images of a window must be of one size")
    check_size(width, height)
    if max(width, height) > 2 * min(width, height):
        raise OmegaError(f"{width}x{height} images are over twice as long as they are wide: crop them")
    return width, height
