"""Windows from procedural places, indoors and out."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from omega_core.geometry.camera import Pinhole
from training.data.photos import packed_files
from training.data.sample import Batch, Sample
from training.rendering import outdoors, paths, places
from training.rendering.renderer import Renderer, made_up_textures, view_of
from training.rendering.scene import Scene

if TYPE_CHECKING:
    from training.rendering.gpu import BatchRenderer

FRAME_SECONDS = 0.12
VIEWS = (52, 75), (42, 100)
"""Ranges of degrees across, which are drawn equally often."""
PLACES: dict[Callable[[np.random.Generator], Scene], float] = {
    lambda rng: places.room(rng, movers=rng.poisson(0.5)): 0.6,
    outdoors.town: 0.16,
    outdoors.hall: 0.1,
    outdoors.square: 0.07,
    outdoors.park: 0.04,
    places.street: 0.03,
}
"""The share of each among the windows."""


class Shot(NamedTuple):
    """A window that is still to be rendered."""

    scene: Scene
    camera: Pinhole
    poses: np.ndarray


class Shots(NamedTuple):
    """Several, as `BatchRenderer` takes them, with the poses and focal lengths of their `Batch`."""

    solids: Tensor
    ends: Tensor
    views: Tensor
    suns: Tensor
    size: tuple[int, int]
    poses: Tensor
    focal: Tensor


class Scenes:
    labelled = True

    def __init__(self, textures: Path | None = None, on_gpu: bool = False) -> None:
        """`textures` is an archive of them; without it they are made up."""
        files = packed_files(textures, "textures") if textures else []
        self.textures = [cv2.imdecode(file, cv2.IMREAD_COLOR)[..., ::-1] for file in files] or made_up_textures()
        self.on_gpu = on_gpu

    def sample(self, rng: np.random.Generator, frames: int, size: tuple[int, int], held_out: bool) -> Sample:
        """Every window has a scene of its own, so any is held out from all others."""
        scene, camera, poses = self.shot(rng, frames, size)
        pictures = [self._on_cpu.render(scene, camera, pose, FRAME_SECONDS * index) for index, pose in enumerate(poses)]
        return Sample(np.array([p.image for p in pictures]), np.array([p.depth for p in pictures]), poses, camera.focal)

    def shot(self, rng: np.random.Generator, frames: int, size: tuple[int, int]) -> Shot:
        build, poses = list(PLACES)[rng.choice(len(PLACES), p=list(PLACES.values()))], None
        while poses is None:
            scene = build(rng)
            poses = next((path for _ in range(20) if (path := paths.wander(scene, rng, frames)) is not None), None)
        focal = max(size) / 2 / np.tan(np.radians(rng.uniform(*VIEWS[rng.integers(len(VIEWS))])) / 2)
        return Shot(scene, Pinhole(*size, focal, focal * rng.uniform(0.97, 1.03)), poses)

    def pack(self, shots: Sequence[Shot]) -> Shots:
        """Needs no GPU, so that the processes that load data can do it."""
        count = len(self.textures)
        frames = [(shot, index, pose) for shot in shots for index, pose in enumerate(shot.poses)]
        solids = [shot.scene.solids_at(FRAME_SECONDS * index, count) for shot, index, _ in frames]
        return Shots(
            torch.from_numpy(np.concatenate(solids)),
            torch.tensor([0, *map(len, solids)]).cumsum(0),
            torch.from_numpy(np.array([view_of(shot.scene, shot.camera, pose, count) for shot, _, pose in frames])),
            torch.tensor([shot.scene.sun for shot, _, _ in frames], dtype=torch.float32),
            shots[0].camera.size,
            torch.from_numpy(np.array([shot.poses for shot in shots])).float(),
            torch.from_numpy(np.array([shot.camera.focal for shot in shots])).float(),
        )

    def render(self, shots: Shots) -> Batch:
        """`shots` are on the GPU."""
        images, depth = self._on_gpu.render(shots.solids, shots.ends, shots.views, shots.suns, shots.size)
        windows = shots.poses.shape[:2]
        return Batch(images.unflatten(0, windows), depth.unflatten(0, windows), shots.poses, shots.focal)

    @cached_property
    def _on_cpu(self) -> Renderer:
        return Renderer(self.textures)

    @cached_property
    def _on_gpu(self) -> "BatchRenderer":
        from training.rendering.gpu import BatchRenderer

        return BatchRenderer(self.textures)
