"""Making an image smaller, quickly."""

import cv2
import numpy as np


def averaged(image: np.ndarray, size: tuple[int, int], factor: int) -> np.ndarray:
    """At (width, height), each pixel the mean of `factor` by `factor` samples of the image.

    OpenCV averages areas several times faster by a whole factor than by any other.
    """
    return cv2.resize(cv2.resize(image, (factor * size[0], factor * size[1])), size, interpolation=cv2.INTER_AREA)
