"""Rendering views of a scene on the CPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numba import njit

from omega_core.geometry.camera import Pinhole
from training.rendering.raycast import CHANNELS, TEXELS, shade
from training.rendering.scene import Scene


@dataclass(frozen=True, eq=False)
class Picture:
    image: np.ndarray
    """RGB bytes."""
    depth: np.ndarray
    """Metres along z; infinite for sky."""
    moving: np.ndarray


@njit(cache=True, nogil=True)
def _on_cpu(solids: np.ndarray, view: np.ndarray, mips: np.ndarray, out: np.ndarray) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            shade(solids, view, mips, out, row, column)


def mipmaps(textures: Sequence[np.ndarray]) -> np.ndarray:
    """`textures` are RGB bytes of any size."""
    levels = [TEXELS >> level for level in range(7)]
    return np.array(
        [
            np.concatenate([cv2.resize(t, (n, n), interpolation=cv2.INTER_AREA).reshape(-1, 3) for n in levels])
            for t in textures
        ]
    )


def view_of(scene: Scene, camera: Pinhole, pose: np.ndarray, textures: int) -> np.ndarray:
    clouds = scene.clouds[0] % textures, scene.clouds[1]
    return np.concatenate([pose[:3, 3], pose[:3, :3].ravel(), camera.focal, scene.light, scene.sky, clouds])


def brightness(direct: Any, ambient: Any, sun: Any, blurred: Callable[[Any, int, int], Any]) -> Any:
    """What multiplies each pixel's colour, for arrays or tensors. `blurred` takes a box's side and its anchor."""
    ambient = 0.15 + 0.85 * blurred(blurred(ambient, 4, 2), 4, 1)
    return abs(1.4 * sun * blurred(direct, 3, 1) + (1.15 - 0.7 * sun) * ambient) ** 0.6


def _blurred(values: np.ndarray, side: int, anchor: int) -> np.ndarray:
    return cv2.blur(values, (side, side), anchor=(anchor, anchor))


class Renderer:
    def __init__(self, textures: Sequence[np.ndarray]) -> None:
        self._mips, self.textures = mipmaps(textures), len(textures)

    def render(
        self, scene: Scene, camera: Pinhole, pose: np.ndarray, time: float = 0.0, oversample: int = 1
    ) -> Picture:
        """The view from world_from_camera at a time in seconds."""
        fine = camera.resized(camera.width * oversample, camera.height * oversample)
        out = np.empty((fine.height, fine.width, CHANNELS), np.float32)
        _on_cpu(scene.solids_at(time, self.textures), view_of(scene, fine, pose, self.textures), self._mips, out)
        light = brightness(out[..., 3], out[..., 4], scene.sun, _blurred)
        image = cv2.convertScaleAbs(out[..., :3] * light[..., None], alpha=255)
        centres = out[oversample // 2 :: oversample, oversample // 2 :: oversample]
        depth = np.where(centres[..., 5] > 0, centres[..., 5], np.float32(np.inf))
        return Picture(cv2.resize(image, camera.size, interpolation=cv2.INTER_AREA), depth, centres[..., 6] > 0)


def made_up_textures(count: int = 96, seed: int = 0) -> list[np.ndarray]:
    """Mottled, striped, tiled and scribbled textures that need no data."""
    rng, textures = np.random.default_rng(seed), []
    for index in range(count):
        grain = sum(
            cv2.resize(
                rng.normal(0, 9, (n, n >> 2 * (index % 4 == 1))), (TEXELS, TEXELS), interpolation=cv2.INTER_CUBIC
            )
            for n in (4, 12, 32, 64)
        )
        base = rng.uniform(70, 200) + rng.normal(0, 22, 3)
        texture = np.clip(base + np.asarray(grain)[..., None], 0, 255).astype(np.uint8)
        for _ in range((0, 0, 8, 40)[index % 4]):
            corner = rng.integers(0, TEXELS, 2)
            colour = np.clip(base + rng.normal(0, 50) + rng.normal(0, 30, 3), 0, 255)
            outline = corner + rng.integers(-18, 18, (4, 2))
            cv2.fillPoly(texture, [cv2.convexHull(outline.astype(np.int32))], colour.tolist(), cv2.LINE_AA)
        if index % 4 == 2:
            texture[:3] //= 2
            texture[:, :3] //= 2
        textures.append(texture)
    return textures
