"""Pictures of more than 8 bits, brought down to 8 without a jump in brightness."""

import cv2
import numpy as np

HIGHLIGHTS = 0.5
"""Percent of a frame that may be clipped for good."""
RISE = 1.02
"""By which white may go up from one frame to the next: tracking takes that for auto-exposure."""


class Levels:
    """The value that is white in one camera's frames. Nothing says whether 16 bits hold 10, 12, 14 or 16.

    It begins at the top of the bits that the first frame uses, or at 1 for floats. If later frames are brighter it
    rises slowly, and at once only as far as keeps most of the picture from being clipped.
    """

    def __init__(self, brightest: int = 0) -> None:
        """`brightest` is the largest value in any of the frames, where they can all be seen beforehand."""
        self._white = {"u": _top_of_bits(brightest)} if brightest else {}

    def to_bytes(self, image: np.ndarray) -> np.ndarray:
        if image.dtype == np.uint8:
            return image
        if (kind := image.dtype.kind) == "f":
            image = np.nan_to_num(image, posinf=0).clip(0)
        white = self._white.get(kind) or (1.0 if kind == "f" else _top_of_bits(int(image.max())))
        median, bright = np.percentile(image[::3, ::3], [50, 100 - HIGHLIGHTS]).tolist()
        self._white[kind] = white = max(white, min(bright, max(RISE * white, 2 * median)))
        return cv2.convertScaleAbs(np.minimum(image, np.float32(white)), alpha=255 / white)


def _top_of_bits(brightest: int) -> float:
    bits = max(10, brightest.bit_length())
    return float((1 << bits + bits % 2) - 1)
