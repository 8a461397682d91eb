"""Distilling any teacher into an all-register student, on unlabelled footage."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from omega_core.errors import OmegaError
from omega_core.network.model import checkpoint
from omega_core.network.model.config import Config
from omega_core.network.model.omega import Omega, Output
from training import losses, weights
from training.config import Recipe
from training.data.sample import Batch
from training.losses import Targets
from training.recipes.objective import Objective

TRUSTED_ROTATION, TRUSTED_DIRECTION = 0.5, 3.0
"""Degrees. A student this close to a teacher whose cameras are vouched for is vouched for too."""


class Distillation(Objective):
    def __init__(self, network: Omega, recipe: Recipe) -> None:
        if recipe.teacher is None:
            raise OmegaError("distill needs --teacher")
        teacher = checkpoint.load(recipe.teacher).requires_grad_(False)
        teacher.drop_point_heads()
        layout = network.config.as_all_register(recipe.causal or network.config.causal)
        config = weights.inherited_licence(layout, teacher.config.licence)
        super().__init__(weights.reconfigured(network, config), recipe)
        self._teacher = [teacher]  # in a list, so that it is neither sharded nor saved with each checkpoint
        self._same_tokens = recipe.model is None and recipe.preset is None

    @property
    def data_config(self) -> Config:
        return self._teacher[0].config

    def forward(self, batch: Batch, step: int, seeds: list[int]) -> dict[str, Tensor]:
        taught = self._teach(batch)
        output = self.predict(self._resized(batch.images), step, seeds)
        terms = losses.supervised_losses(output, self._targets(taught))
        del terms["matching"]  # the teacher's own tokens say more
        # The student must doubt what the teacher doubts, and not merely where it differs from the teacher.
        terms["confidence"] = 5 * F.l1_loss(
            output.confidence.log(), self._resized(taught.confidence[:, :, None].log())[:, :, 0]
        )
        return terms | ({"tokens": losses.token_loss(output, taught)} if self._same_tokens else {})

    def held_out(self, batch: Batch) -> tuple[Output, Targets]:
        return self.predict(self._resized(batch.images)), self._targets(self._teach(batch))

    def conclude(self, scores: dict[str, float]) -> None:
        close = scores["rotation"] < TRUSTED_ROTATION and scores["direction"] < TRUSTED_DIRECTION
        weights.reconfigured(
            self.network, replace(self.network.config, trusted_cameras=close and self.data_config.trusted_cameras)
        )

    @torch.no_grad()
    def _teach(self, batch: Batch) -> Output:
        return self.run(self._teacher[0].to(batch.images.device), batch.images)

    def _targets(self, taught: Output) -> Targets:
        depth = self._resized(taught.depth[:, :, None], "nearest-exact")[:, :, 0]
        as_taught = self.network.config.causal == self.data_config.causal
        return (
            Targets(taught.cameras, depth)
            if as_taught
            else losses.normalised(taught.cameras, depth, self.network.config.causal)
        )

    def _resized(self, maps: Tensor, mode: str = "area") -> Tensor:
        """(B, S, C, H, W) at the student's resolution."""
        own, teachers = ((c.family, c.patch, c.resolution) for c in (self.network.config, self.data_config))
        if own == teachers:
            return maps
        size = self.network.config.input_size(maps.shape[-1], maps.shape[-2])[::-1]
        return F.interpolate(maps.flatten(0, 1), size, mode=mode).unflatten(0, maps.shape[:2])
