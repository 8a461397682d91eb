"""Windows from procedural rooms and streets."""

from pathlib import Path

import cv2
import numpy as np

from omega_core.geometry.camera import Pinhole
from training.data.photos import packed_files
from training.data.sample import Sample
from training.rendering import paths, places
from training.rendering.renderer import Renderer, made_up_textures

FRAME_SECONDS = 0.12


class Scenes:
    labelled = True

    def __init__(self, textures: Path | None = None, device: str = "cpu") -> None:
        """`textures` is an archive of them; without it they are made up."""
        files = packed_files(textures, "textures") if textures else []
        self.renderer = Renderer(
            [cv2.imdecode(file, cv2.IMREAD_COLOR)[..., ::-1] for file in files] or made_up_textures(), device
        )

    def sample(self, rng: np.random.Generator, frames: int, size: tuple[int, int], held_out: bool) -> Sample:
        """Every window has a scene of its own, so any is held out from all others."""
        poses = None
        while poses is None:
            scene = places.street(rng) if rng.random() < 0.2 else places.room(rng, movers=rng.poisson(0.5))
            poses = next((path for _ in range(20) if (path := paths.wander(scene, rng, frames)) is not None), None)
        focal = max(size) / 2 / np.tan(np.radians(rng.uniform(*rng.choice([(52, 75), (42, 100)]))) / 2)
        camera = Pinhole(*size, focal, focal * rng.uniform(0.97, 1.03))
        pictures = [
            self.renderer.render(scene, camera, pose, FRAME_SECONDS * index) for index, pose in enumerate(poses)
        ]
        return Sample(np.array([p.image for p in pictures]), np.array([p.depth for p in pictures]), poses, camera.focal)
