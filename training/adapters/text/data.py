"""Short clips with captions: from a list, or rendered with captions generated from the scene."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.rectify import Rectifier
from omega_core.io.sources import open_footage
from omega_core.io.tables import read_text
from omega_core.network.model.config import Config
from omega_core.stamps import SECOND

PERIOD = SECOND // 2
COLOURS = {
    "red": (0.8, 0.08, 0.08),
    "green": (0.1, 0.6, 0.12),
    "blue": (0.1, 0.15, 0.8),
    "yellow": (0.9, 0.8, 0.1),
    "white": (0.95, 0.95, 0.95),
    "black": (0.04, 0.04, 0.04),
}


@dataclass(frozen=True, eq=False)
class Clip:
    images: np.ndarray
    """Two frames, half a second apart, as the network sees them."""
    caption: str
    group: object
    """Clips of one group are never split between training and held-out data."""


def moments(frames: Iterator[Frame], config: Config) -> Iterator[tuple[int, np.ndarray]]:
    """Every half second of a recording: its stamp, and its two frames."""

    def views() -> Iterator[tuple[int, np.ndarray]]:
        rectifier, last = None, None
        for frame in frames:
            if frame.stamp // PERIOD != last:
                rectifier = rectifier or Rectifier(frame.image.shape[1::-1], frame.calibration, config)
                last = frame.stamp // PERIOD
                yield frame.stamp, rectifier.for_network(rectifier.rectify(frame.image))

    return ((stamp, np.array([before, image])) for (_, before), (stamp, image) in pairwise(views()))


def captioned(path: Path, config: Config) -> Iterator[Clip]:
    """Each line is JSON: `input`, `caption`, and optionally `start` and `end` in seconds from its beginning."""
    spans = defaultdict(list)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            if line.strip():
                entry = json.loads(line)
                spans[path.parent / entry["input"]].append(
                    (float(entry.get("start", 0)), float(entry.get("end", np.inf)), str(entry["caption"]), number)
                )
        except (ValueError, KeyError, TypeError) as error:
            raise OmegaError(f"{path}, line {number}: expected JSON with an input and a caption") from error
    for source, own in spans.items():
        first = None
        for stamp, images in moments(open_footage(source).frames, config):
            first = stamp - PERIOD if first is None else first
            yield from (
                Clip(images, caption, line)
                for start, end, caption, line in own
                if start <= (stamp - first) / SECOND <= end
            )


def rendered(count: int, config: Config, seed: int = 0) -> Iterator[Clip]:
    """Each is a new room with one piece of furniture in one colour. The captions are generated from that."""
    from training.rendering import furniture, paths, places
    from training.rendering.renderer import Renderer, made_up_textures

    renderer, (width, height) = Renderer(made_up_textures()), config.input_size(640, 480)
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        pen = places.empty_room(rng, (3.5, 3.5))
        thing = str(rng.choice(list(furniture.INDOORS)))
        colour = str(rng.choice(list(COLOURS)))
        furniture.INDOORS[thing](pen, (*COLOURS[colour], *pen.paint("plain")[3:]))
        origins = rng.uniform(1.7, 2.6) * paths.heading(rng.uniform(0.3, 2.8) + np.array([0, 0.12])) + [
            0,
            0,
            rng.uniform(0.9, 1.6),
        ]
        poses = paths.looking(origins, rng.normal([0, 0, 0.7], 0.1) - origins)
        camera = Pinhole(width, height, 0.85 * width, 0.85 * width)
        caption = (
            f"a person in {colour}"
            if thing == "person"
            else f"a plant in a {colour} pot"
            if thing == "plant"
            else f"a {colour} {thing}"
        )
        yield Clip(np.array([renderer.render(pen.scene, camera, pose).image for pose in poses]), caption, index)
