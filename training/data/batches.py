"""Batches that depend only on the seed and the step, so that resuming, or adding processes, changes no sample."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor
from torch.utils.data import Dataset

from omega_core.errors import OmegaError
from omega_core.network.model.config import Config
from training.config import Recipe
from training.data.sample import Batch, Sample, Source
from training.data.scenes import Scenes, Shots
from training.data.sources import open_source

log = logging.getLogger("omega")

ATTEMPTS, FEWEST_POINTS = 50, 100


class Draft(NamedTuple):
    """A batch as a loading process leaves it: in parts, of which those that a GPU renders are not yet rendered."""

    parts: dict[int, Batch | Shots]
    """By the index of their source."""
    order: Tensor
    """Where each of the batch's windows is among those of the parts."""


class Batches(Dataset[Draft]):
    """This process's share of each step's batch."""

    def __init__(
        self, recipe: Recipe, config: Config, held_out: bool = False, rank: int = 0, processes: int = 1
    ) -> None:
        self.recipe, self.config, self.held_out = recipe, config, held_out
        self.data = recipe.validation or recipe.data if held_out else recipe.data
        self._rank, self._processes = rank, processes
        self._reported: set[str] = set()
        self._pool: dict[int, Draft] = {}

    @cached_property
    def sources(self) -> list[Source]:
        return [open_source(data, self.recipe.method == "supervised") for data in self.data]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "sources"}  # each worker opens its own

    def __getitem__(self, step: int) -> Draft:
        if not self.recipe.pool:
            return self._make(step)
        key = step % self.recipe.pool
        if key not in self._pool:
            self._pool[key] = self._make(key)
        return self._pool[key]

    def finish(self, draft: Draft, device: torch.device | str = "cpu") -> Batch:
        parts, order = send_to_device(draft, device, non_blocking=True)
        whole = [
            source.render(part) if isinstance(source := self.sources[index], Scenes) and source.on_gpu else part
            for index, part in parts.items()
        ]
        return Batch(*(torch.cat(field)[order] for field in zip(*whole, strict=True)))

    def share(self, windows: int) -> range:
        """The indices, in a step's whole batch, of this process's `windows`."""
        return range(self._rank, windows * self._processes, self._processes)

    def _make(self, step: int) -> Draft:
        recipe, seed = self.recipe, [self.recipe.seed, self.held_out, step]
        rng = np.random.default_rng(seed)
        frames = max(int(rng.choice(recipe.frames)), 1 + self.held_out)
        size = self.config.input_size(1000, round(1000 / rng.choice(recipe.aspects)))
        windows = min(recipe.batch, recipe.images // frames) if recipe.images else recipe.batch
        share = self.share(max(windows // self._processes, 1))
        drawn = [self._sample(np.random.default_rng([*seed, 1 + index]), frames, size) for index in share]
        origins = np.array([index for index, _ in drawn])
        parts: dict[int, Batch | Shots] = {}
        for index in np.unique(origins).tolist():
            source, own = self.sources[index], [sample for origin, sample in drawn if origin == index]
            parts[index] = source.pack(own) if isinstance(source, Scenes) and source.on_gpu else stack(own)
        return Draft(parts, torch.from_numpy(origins.argsort(kind="stable").argsort()))

    def _sample(self, rng: np.random.Generator, frames: int, size: tuple[int, int]) -> tuple[int, Any]:
        """The index of a source, and a `Sample` of it, or a `Shot` if it renders on a GPU."""
        sources, weights = self.sources, np.array([data.weight for data in self.data])
        for _ in range(ATTEMPTS):
            index = rng.choice(len(sources), p=weights / weights.sum())
            if isinstance(source := sources[index], Scenes) and source.on_gpu:
                return index, source.shot(rng, frames, size)
            try:
                sample = source.sample(rng, frames, size, self.held_out)
                known = np.isfinite(sample.depth[0]) & (sample.depth[0] > 0)
                if self.recipe.method != "supervised" or (
                    known.sum() > FEWEST_POINTS and np.isfinite(sample.poses).all()
                ):
                    return index, sample
                fault = f"a window of {self.data[index].path} has too little depth, or a pose that is not finite"
            except OmegaError as error:
                fault = str(error)
            if fault not in self._reported:
                self._reported.add(fault)
                log.warning("skipped a sample: %s", fault)
        raise OmegaError(f"{ATTEMPTS} samples in a row were bad; the last: {fault}")


def stack(samples: Sequence[Sample]) -> Batch:
    images, *rest = (torch.from_numpy(np.array([getattr(s, name) for s in samples])).float() for name in Batch._fields)
    return Batch(images.permute(0, 1, 4, 2, 3) / 255, *rest)
