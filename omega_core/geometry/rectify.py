"""From a real camera's images to a centred pinhole view. The view keeps the camera's axes: nothing is rotated."""

import copy
import math
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np
from PIL import Image

from omega_core.errors import OmegaError
from omega_core.geometry.camera import Calibration, Pinhole
from omega_core.geometry.resize import averaged

MIN_SIDE, MAX_SIDE, MAX_PIXELS = 64, 32766, 1 << 27
"""OpenCV remaps no longer side."""
TRACKING_PIXELS = 640 * 480
JITTER = 0.001
"""Share by which a calibration may change without moving a pixel by more than half."""
WIDEST_HALF_VIEW = math.radians(50)
GUESSED_VIEW = math.radians(65)
"""Across the long side, for a camera about which nothing is known."""


class NetworkInput(Protocol):
    """What a model's configuration says about the images that it takes."""

    @property
    def resolution(self) -> int: ...

    @property
    def resample(self) -> str: ...

    def input_size(self, width: int, height: int) -> tuple[int, int]: ...


def check_size(width: int, height: int) -> None:
    if min(width, height) < MIN_SIDE or max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise OmegaError(
            f"a {width}x{height} image is outside the limits: "
            f"{MIN_SIDE} to {MAX_SIDE:,} pixels a side, and {MAX_PIXELS:,} in all"
        )


def guessed_lens(width: int, height: int) -> Calibration:
    focal = max(width, height) / 2 / math.tan(GUESSED_VIEW / 2)
    return Calibration(focal, focal, (width - 1) / 2, (height - 1) / 2)


def lookup(lens: Calibration, camera: Pinhole, size: tuple[int, ...]) -> np.ndarray:
    """For each pixel of `camera`, where it lies in the lens's image scaled to `size`, (H, W, 2)."""
    assert lens.size is not None
    lens = lens.scaled(size[0] / lens.size[0], size[1] / lens.size[1], None)
    make = cv2.fisheye.initUndistortRectifyMap if lens.model == "equidistant" else cv2.initUndistortRectifyMap
    turn = lens.image_from_camera.T
    return cv2.merge(make(lens.matrix, lens.coefficients, turn, camera.matrix, camera.size, cv2.CV_32FC1))


class Rectifier:
    """`camera` is the view that corners are tracked in. The network sees the same view at `network_size`."""

    def __init__(
        self,
        size: tuple[int, int],
        calibration: Calibration | None,
        config: NetworkInput,
        mask: np.ndarray | None = None,
    ) -> None:
        width, height = size
        check_size(width, height)
        self.lens = (calibration or guessed_lens(width, height)).fitted(width, height)
        half = np.array([self._half_extent(axis) for axis in (0, 1)])
        half = np.minimum(half, 2 * half[::-1])  # the network takes shapes from 1:2 to 2:1
        budget = max(TRACKING_PIXELS, config.resolution**2)
        focal = min(math.sqrt(self.lens.fx * self.lens.fy), math.sqrt(budget / (4 * half.prod())))
        columns, rows = (round(2 * extent * focal) for extent in half)
        self.camera = Pinhole(columns, rows, focal, focal)
        self.network_size, self._resample = config.input_size(columns, rows), config.resample
        self._stride = max(1, int(min(self.lens.fx, self.lens.fy) / focal + 0.3))
        self._shrunk = width // self._stride, height // self._stride
        self._map = lookup(self.lens, self.camera, self._shrunk)
        usable = np.full(self._shrunk[::-1], 255, np.uint8)
        if mask is not None:
            if not math.isclose(mask.shape[1] / mask.shape[0], width / height, rel_tol=0.02):
                raise OmegaError(f"the mask is {mask.shape[1]}x{mask.shape[0]}, but the images are {width}x{height}")
            usable = cv2.resize(mask, self._shrunk, interpolation=cv2.INTER_AREA)
        self.valid = cv2.remap(usable, self._map, None, cv2.INTER_NEAREST) > 127
        """Where the view shows unmasked parts of the image."""

    def refocused(self, calibration: Calibration) -> "Rectifier":
        """Into the same view, through a lens that an autofocus has changed a little."""
        assert self.lens.size is not None
        lens = calibration.fitted(*self.lens.size)
        if lens == self.lens or lens.resembles(self.lens, JITTER):
            return self
        other = copy.copy(self)
        other.lens, other._map = lens, lookup(lens, self.camera, self._shrunk)
        return other

    def rectify(self, image: np.ndarray) -> np.ndarray:
        if self._stride > 1:
            image = cv2.resize(image, self._shrunk, interpolation=cv2.INTER_AREA)
        padded = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)  # OpenCV remaps four channels twice as fast as three
        view = cv2.remap(padded, self._map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.cvtColor(view, cv2.COLOR_RGBA2RGB)

    def for_network(self, view: np.ndarray) -> np.ndarray:
        if self._resample == "area":
            return averaged(view, self.network_size, max(1, view.shape[1] // self.network_size[0]))
        return np.asarray(Image.fromarray(view).resize(self.network_size, Image.Resampling.BICUBIC))

    def rectify_depth(self, depth: np.ndarray) -> np.ndarray:
        """A depth image registered to the camera, at any size, on the network's grid. NaN where it has no value."""
        where = lookup(self.lens, self.camera.resized(*self.network_size), depth.shape[::-1])
        seen = cv2.remap(depth, where, None, cv2.INTER_NEAREST) / self._slant
        pitch = np.abs(where[-1, -1] - where[0, 0]) / self.network_size
        read = (np.abs(where - where.round()) <= 0.75 * pitch).all(2)  # a coarse zone is one reading, not a block
        return np.where(read & np.isfinite(seen) & (seen > 0), seen, np.float32(np.nan))

    @cached_property
    def valid_for_network(self) -> np.ndarray:
        return cv2.resize(self.valid * np.uint8(255), self.network_size, interpolation=cv2.INTER_AREA) == 255

    @cached_property
    def raw_grid(self) -> Calibration:
        """The real camera, scaled to about as many pixels as the network has."""
        assert self.lens.size is not None
        zoom = self.camera.resized(*self.network_size).fx / self.lens.fx
        width, height = (max(1, round(side * min(zoom, 1))) for side in self.lens.size)
        return self.lens.scaled(width / self.lens.size[0], height / self.lens.size[1], (width, height))

    def unrectify_depth(self, depth: np.ndarray) -> np.ndarray:
        """Depth from the network's grid on `raw_grid`, where it lines up with the camera's own image."""
        return cv2.remap(depth * self._slant, self._inverse_map, None, cv2.INTER_NEAREST, borderValue=np.nan)

    @cached_property
    def _slant(self) -> np.ndarray:
        """Depth along the image's axis over depth along the camera's, on the network's grid."""
        rays = self.camera.unproject(np.ones(self.network_size[::-1], np.float32))
        return rays @ self.lens.image_from_camera[2].astype(np.float32)

    @cached_property
    def _inverse_map(self) -> np.ndarray:
        assert self.raw_grid.size is not None
        width, height = self.raw_grid.size
        rays = self.raw_grid.rays(np.mgrid[:height, :width][::-1].reshape(2, -1).T)
        return self.camera.resized(*self.network_size).project(rays).reshape(height, width, 2).astype(np.float32)

    def _half_extent(self, axis: int) -> float:
        """Tangent of half the view along an axis: the mean of its two sides, or as far as the lens model holds."""
        assert self.lens.size is not None
        tangents = np.linspace(0, math.tan(WIDEST_HALF_VIEW), 2000)
        rays = np.zeros((2, len(tangents), 3))
        rays[..., axis], rays[..., 2] = [tangents, -tangents], 1
        ahead, behind = self.lens.project(rays)[:, axis].reshape(2, -1)
        span = ahead - behind
        rising = np.logical_and.accumulate(np.diff(span, prepend=-1) > 0)
        return float(np.interp(self.lens.size[axis], span[rising], tangents[rising]))
