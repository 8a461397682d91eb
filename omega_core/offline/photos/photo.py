"""One photograph, with its features and all that is known of its lens."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from omega_core.geometry.camera import Calibration, Pinhole
from omega_core.geometry.rectify import guessed_lens
from omega_core.geometry.resize import within
from omega_core.io import exif
from omega_core.io.images import read_image
from omega_core.io.levels import Levels
from omega_core.mapping.config import MAPPING
from omega_core.offline.photos.config import PHOTOS
from omega_core.offline.photos.features import spread_features


@dataclass(frozen=True, eq=False)
class Photo:
    stamp: int
    path: Path
    levels: Levels
    """The whole set's."""
    size: tuple[int, int]
    lens: Calibration
    """At `size`, as it was given or guessed."""
    kind: str
    """The same for photographs that share a lens."""
    focal_noise: float
    pixels: np.ndarray
    """Of its features, in `camera`."""
    descriptors: np.ndarray

    @property
    def camera(self) -> Pinhole:
        """The centred view that `lens` gives."""
        return Pinhole(*self.size, self.lens.fx, self.lens.fx)

    def lens_like(self, camera: Pinhole) -> Calibration:
        """The real lens, once `camera` has been adjusted."""
        zoom, lens = camera.fx / self.lens.fx, self.lens
        return replace(lens, fx=zoom * lens.fx, fy=zoom * lens.fy, distortion=lens.distortion or camera.distortion)


def read_shrunk(path: Path, levels: Levels) -> np.ndarray:
    return within(read_image(path, levels), PHOTOS.long_side)


def read_photo(
    stamp: int, path: Path, levels: Levels, calibration: Calibration | None, mask: np.ndarray | None
) -> Photo:
    """`calibration` has a size. A photograph of another shape takes only its focal length, and as a guess."""
    image = read_shrunk(path, levels)
    size, (name, focal) = (image.shape[1], image.shape[0]), exif.lens_of(path)
    lens, noise = guessed_lens(*size).fitted(*size), MAPPING.focal_noise
    if calibration and calibration.size and math.isclose(np.divide(*calibration.size), np.divide(*size), rel_tol=0.01):
        lens, noise, name = calibration.fitted(*size), PHOTOS.calibration_noise, "calibrated"
    elif focal:
        lens, noise = replace(lens, fx=focal * math.hypot(*size), fy=focal * math.hypot(*size)), PHOTOS.exif_noise
    elif calibration and calibration.size:
        focal = calibration.fx * max(size) / max(calibration.size)
        lens = replace(lens, fx=focal, fy=focal)
    found = spread_features(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), mask)
    rays = lens.rays(found.pixels) if len(found.pixels) else np.zeros((0, 3))
    kept, kind = rays[:, 2] > 0, f"{name} {max(size) / min(size):.2f} {lens.fx / max(size):.2f}"
    pixels = Pinhole(*size, lens.fx, lens.fx).project(rays[kept])
    return Photo(stamp, path, levels, size, lens, kind, noise, pixels, found.descriptors[kept].astype(np.float16))
