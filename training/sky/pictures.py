"""Pictures with their sky marked: rendered streets and rooms, and our photographs under their own or other skies."""

from pathlib import Path

import cv2
import numpy as np

from omega_core.errors import OmegaError
from omega_core.geometry.camera import Pinhole
from omega_core.io.checksums import sha256
from training.data.photos import packed_files
from training.rendering import paths, places
from training.rendering.renderer import Renderer
from training.sky import labels, skies

Marked = tuple[np.ndarray, np.ndarray]
"""An RGB image, and where it shows sky."""

KINDS = {"skyline": 0.3, "street": 0.2, "indoors": 0.32, "skyless": 0.13, "room": 0.05}
"""The share of each among the pictures."""
FOLDS = 5
"""One photograph in this many is held out."""
SLACK = 9
"""Pixels across the band along a drawn skyline within which the photograph's colours decide."""


class Pictures:
    def __init__(self, archive: Path) -> None:
        self._textures = [_decode(file) for file in packed_files(archive, "textures")]
        if sha256(archive) != labels.ARCHIVE_SHA256:
            raise OmegaError(f"{archive} is not the training.npz that the sky's labels were drawn on")
        self._rooms, self._renderer = packed_files(archive, "rgb"), Renderer(self._textures)
        self._skylines = [
            (self._textures[index], above(self._textures[index], line)) for index, line in labels.SKYLINES.items()
        ]

    def draw(self, rng: np.random.Generator, size: tuple[int, int], held_out: bool) -> Marked:
        """Bytes of (width, height). No photograph is both held out and not, but as a rendered wall's texture."""

        def pick(count: int) -> int:
            return int(rng.choice([index for index in range(count) if (index * FOLDS // count == 0) == held_out]))

        def texture(indices: tuple[int, ...]) -> np.ndarray:
            return self._textures[indices[pick(len(indices))]]

        kind = rng.choice(list(KINDS), p=list(KINDS.values()))
        if kind in ("street", "room"):
            image, is_sky = self._render(rng, size, outdoors=kind == "street")
        elif kind == "skyline":
            image, is_sky = _framed(rng, size, *self._skylines[pick(len(self._skylines))])
        elif kind == "indoors":
            image, is_sky = _framed(rng, size, _decode(self._rooms[pick(len(self._rooms))]))
        else:
            image, is_sky = _framed(rng, size, texture(labels.OUTDOORS if rng.random() < 0.5 else labels.INDOORS))
        seen = image / np.float32(255)
        if kind == "street" or (kind == "skyline" and rng.random() < 0.55):
            real = _framed(rng, size, texture(labels.ALL_SKY))[0] / np.float32(255)
            seen = skies.under(real if rng.random() < 0.2 else skies.made_up_sky(rng, size), seen, is_sky, rng)
        return skies.photographed(seen, rng), is_sky

    def _render(self, rng: np.random.Generator, size: tuple[int, int], outdoors: bool) -> Marked:
        poses = None
        while poses is None:
            scene = places.street(rng) if outdoors else places.room(rng)
            poses = paths.wander(scene, rng, 1)
        focal = max(size) * rng.uniform(0.5, 1.3)
        picture = self._renderer.render(scene, Pinhole(*size, focal, focal), poses[0])
        return picture.image, np.isinf(picture.depth)


def above(image: np.ndarray, skyline: str) -> np.ndarray:
    """The sky over a drawn line, snapped to the photograph's edges by GrabCut."""
    corners = [[float(value) for value in point.split(",")] for point in f"0,-9 {skyline} {labels.SIDE},-9".split()]
    outline = np.round(np.array(corners) * len(image) / labels.SIDE).astype(np.int32)
    drawn, band = cv2.fillPoly(np.zeros(image.shape[:2], np.uint8), [outline], 1), np.ones((SLACK, SLACK), np.uint8)
    marks = np.where(drawn, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    marks[cv2.erode(drawn, band) > 0], marks[cv2.dilate(drawn, band) == 0] = cv2.GC_FGD, cv2.GC_BGD
    cv2.setRNGSeed(0)
    cv2.grabCut(image, marks, None, None, None, 2, cv2.GC_INIT_WITH_MASK)
    return np.isin(marks, (cv2.GC_FGD, cv2.GC_PR_FGD))


def _framed(
    rng: np.random.Generator, size: tuple[int, int], image: np.ndarray, is_sky: np.ndarray | None = None
) -> Marked:
    """A random part of a photograph, mirrored beyond its edges. One in ten is on its side or upside down."""
    height, width = image.shape[:2]
    turn = rng.normal(0, 6) + 90 * rng.integers(1, 4) * (rng.random() < 0.1)
    zoom = np.sqrt(size[0] * size[1] / (width * height)) * np.exp(rng.uniform(-0.35, 0.45))
    centre = (0.5 + rng.uniform(-0.15, 0.15, 2)) * [width, height]
    warp = cv2.getRotationMatrix2D(tuple(centre), turn, zoom)
    warp[:, 2] += np.array(size) / 2 - centre
    marks = np.zeros((height, width), np.uint8) if is_sky is None else is_sky * np.uint8(255)
    both = cv2.warpAffine(np.dstack([image, marks]), warp, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    both = both[:, :: rng.choice([-1, 1])]
    return both[..., :3], both[..., 3] > 127


def _decode(file: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.imdecode(file, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
