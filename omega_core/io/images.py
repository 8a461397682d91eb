"""Image files, as people keep them."""

from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from omega_core.errors import OmegaError, first_line
from omega_core.geometry.rectify import check_size

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
DEPTH_UNITS = 5000
"""In a metre, in the 16-bit depth images of the TUM layout."""

Image.MAX_IMAGE_PIXELS = None  # `check_size` has the say


def _decode(path: Path, flags: int) -> np.ndarray:
    check_size(*upright_size(path))
    image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if image is None:
        raise OmegaError(f"{path} is damaged or incomplete")
    return image


def upright_size(path: Path) -> tuple[int, int]:
    """(width, height) after EXIF rotation, from the header alone."""
    try:
        with Image.open(path) as image:
            turned = image.format != "PNG" and image.getexif().get(ExifTags.Base.Orientation, 1) >= 5
            return (image.height, image.width) if turned else image.size
    except OSError as error:
        raise OmegaError(f"{path} is not a readable image ({error.strerror or first_line(error)})") from error


def to_bytes(image: np.ndarray) -> np.ndarray:
    """16-bit images often hold 10, 12 or 14 bits, so they are scaled by the bits that they use."""
    if image.dtype == np.uint8:
        return image
    bits = max(10, int(image.max()).bit_length())
    return (image >> (bits + bits % 2 - 8)).astype(np.uint8)


def read_image(path: Path) -> np.ndarray:
    """Upright RGB bytes."""
    image = _decode(path, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if image.dtype.kind != "u":
        raise OmegaError(f"{path} holds {image.dtype} values, not a picture")
    return cv2.cvtColor(to_bytes(image), cv2.COLOR_BGR2RGB)


def read_mask(path: Path) -> np.ndarray:
    """255 where the image is white and may be used, 0 where it is black."""
    mask = _decode(path.expanduser(), cv2.IMREAD_GRAYSCALE)
    if not mask.any():
        raise OmegaError(f"the mask {path} is all black: white marks what to use")
    return np.where(mask > mask.max() / 2, 255, 0).astype(np.uint8)


def read_depth(path: Path) -> np.ndarray:
    """Metres as float32, 0 where there is no reading."""
    return _decode(path, cv2.IMREAD_ANYDEPTH).astype(np.float32) / DEPTH_UNITS
