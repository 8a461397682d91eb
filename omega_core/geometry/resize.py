"""Making an image smaller."""

import cv2
import numpy as np


def averaged(image: np.ndarray, size: tuple[int, int], factor: int) -> np.ndarray:
    """At (width, height), each pixel the mean of `factor` by `factor` samples of the image.

    OpenCV averages areas several times faster by a whole factor than by any other.
    """
    return cv2.resize(cv2.resize(image, (factor * size[0], factor * size[1])), size, interpolation=cv2.INTER_AREA)


def within(image: np.ndarray, long_side: int, interpolation: int = cv2.INTER_AREA) -> np.ndarray:
    """The image itself, if neither side is longer."""
    zoom = long_side / max(image.shape)
    return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=interpolation) if zoom < 1 else image
