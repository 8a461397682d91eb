"""Image files, as people keep them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps

from omega_core.errors import OmegaError, first_line
from omega_core.geometry.rectify import MAX_PIXELS, check_size
from omega_core.io.levels import Levels

READ_WHOLE = {".heic", ".heif", ".hif", ".avif", ".webp"}
"""Even to tell their size."""
SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".ppm", ".pgm", *READ_WHOLE}
NOT_FOR_OPENCV = ("HEIF", "AVIF")
DEPTH_UNITS = 5000
"""In a metre, in the 16-bit depth images of the TUM layout."""
NO_READING = 65535
"""What many depth cameras give in place of zero."""

Image.MAX_IMAGE_PIXELS = None  # `check_size` has the say
pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        if path.suffix.lower() in READ_WHOLE and path.stat().st_size > 4 * MAX_PIXELS:
            raise ValueError("the file is larger than any image within the limits")
        with Image.open(path) as image:
            check_size(*image.size)
            yield image
    except Exception as error:  # Pillow's parsers raise half a dozen types for a damaged header
        reason = getattr(error, "strerror", None) or first_line(error)
        raise OmegaError(f"{path} is not a readable image ({reason})") from error


def _decode(path: Path, flags: int) -> np.ndarray:
    with _opened(path) as file:
        if file.format in NOT_FOR_OPENCV:
            upright = ImageOps.exif_transpose(file)
            return (
                np.asarray(upright.convert("RGB"))[..., ::-1]
                if flags & cv2.IMREAD_COLOR
                else np.asarray(upright.convert("L"))
            )
    try:
        image = cv2.imdecode(np.memmap(path, np.uint8, "r"), flags)
    except cv2.error:
        image = None
    if image is None:
        raise OmegaError(f"{path} is damaged or incomplete")
    return image


def _orientation(image: Image.Image) -> int:
    """Pillow would decode a whole PNG to look for a tag after its pixels."""
    return image.getexif().get(ExifTags.Base.Orientation, 1) if image.format != "PNG" or "exif" in image.info else 1


def upright_size(path: Path) -> tuple[int, int]:
    """(width, height) after EXIF rotation, from the header alone. One outside the limits is refused."""
    with _opened(path) as image:
        return (image.height, image.width) if _orientation(image) >= 5 else image.size


def is_plain(path: Path) -> bool:
    """Whether any tool will see the picture that `read_image` does: a common format, stored upright in 8 bits."""
    with _opened(path) as image:
        return image.format not in NOT_FOR_OPENCV and _orientation(image) <= 1 and not _is_deep(image)


def could_be_depth(path: Path) -> bool:
    """Whether it has one channel of more than 8 bits."""
    with _opened(path) as image:
        return _is_deep(image)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def read_image(path: Path, levels: Levels | None = None) -> np.ndarray:
    """Upright RGB bytes. The frames of one camera share their `levels`."""
    image = _decode(path, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if image.dtype.kind != "u":
        raise OmegaError(f"{path} holds {image.dtype} values, not a picture")
    return cv2.cvtColor((levels or Levels()).to_bytes(image), cv2.COLOR_BGR2RGB)


def common_levels(paths: Iterable[Path]) -> Levels:
    """One scale for these, in whatever order they are read. The search ends at the first of 8 bits."""
    brightest = 0
    for path in paths:
        with suppress(OmegaError):  # it is named when its turn comes
            if (image := _decode(path, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)).dtype != np.uint16:
                break
            brightest = max(brightest, int(image.max()))
    return Levels(brightest)


def read_mask(path: Path) -> np.ndarray:
    """255 where the image is white and may be used, 0 where it is black."""
    mask = _decode(path.expanduser(), cv2.IMREAD_GRAYSCALE)
    if not mask.any():
        raise OmegaError(f"the mask {path} is all black: white marks what to use")
    return np.where(mask > mask.max() / 2, 255, 0).astype(np.uint8)


def read_depth(path: Path) -> np.ndarray:
    """Metres as float32, 0 where there is no reading."""
    codes = _decode(path, cv2.IMREAD_ANYDEPTH).astype(np.float32)
    return np.where(codes == NO_READING, 0, codes) / DEPTH_UNITS
