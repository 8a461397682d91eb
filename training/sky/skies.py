"""Made-up skies, and what cameras do to a picture. Images are float32 RGB, 1 being white."""

import cv2
import numpy as np


def made_up_sky(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """Clear, clouded, overcast or blown out."""
    down = np.linspace(0, 1, size[1])[:, None, None] * np.ones((1, size[0], 1))
    zenith = np.array([rng.uniform(0.2, 0.6), rng.uniform(0.5, 0.75), 1]) * rng.uniform(0.6, 1.1)
    haze = rng.uniform(0.7, 1.1) * (1 + rng.normal(0, 0.04, 3))
    clear = zenith + (haze - zenith) * (down * rng.uniform(0.5, 2.5)).clip(0, 1)
    cloud = haze * rng.uniform(0.55, 1.1) * (1 + rng.uniform(0, 0.15) * _billows(rng, size))
    cover = (rng.uniform(0.3, 1.5) * _billows(rng, size) + rng.choice([-9, 0, 0.5, 9, 9])).clip(0, 1)
    return ((clear + (cloud - clear) * cover) * rng.choice([1, 1, 1.3, 2.5])).astype(np.float32)


def _billows(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    octaves = [rng.normal(0, 1.6 / n, (2 * n, n)).astype(np.float32) for n in (2, 4, 8, 16, 32)]
    return np.sum([cv2.resize(octave, size, interpolation=cv2.INTER_CUBIC) for octave in octaves], 0)[..., None]


def under(sky: np.ndarray, image: np.ndarray, is_sky: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The picture under another sky, which may outshine it."""
    share = cv2.GaussianBlur(is_sky.astype(np.float32), None, rng.uniform(0.4, 0.9))[..., None]
    return share * sky + (1 - share) * image * rng.uniform(0.35, 1.1)


def photographed(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As bytes, from a camera that may be grey, overexposed, dim, tinted, blurred or noisy."""
    gain = min(rng.choice([1, 1, 1, 1.4, 2.2]) * rng.uniform(0.7, 1.2), 0.75 / (np.quantile(image, 0.25) + 0.01))
    image = image * gain * (1 + rng.normal(0, 0.04, 3))
    image = image.clip(0, 1) ** np.exp(rng.normal(0, 0.25)) * rng.choice([1, 1, 1, rng.uniform(0.4, 1)])
    image = cv2.GaussianBlur(image.astype(np.float32), None, rng.choice([0.1, 0.1, 0.6, 1.1]))
    grey = image.mean(2, keepdims=True)
    image = grey + (image - grey) * rng.uniform(0.4, 1.2) * (rng.random() > 0.25)
    return (255 * (image + rng.normal(0, 0.02 * rng.random() ** 2, grey.shape)).clip(0, 1)).round().astype(np.uint8)
