"""What the trainer needs from a method."""

import torch
from torch import Tensor, nn

from omega_core.network.backends import machine
from omega_core.network.model.config import Config
from omega_core.network.model.omega import Omega, Output
from training import losses
from training.config import Recipe
from training.data.augment import augment
from training.data.sample import Batch
from training.losses import Targets

CAUSAL_STEPS = (0, 2, 4)
"""Of every five steps, those on which causal weights run causally. The others keep the full pass good."""


class Objective(nn.Module):
    """Supervised training. The other methods differ in where the targets come from."""

    def __init__(self, network: Omega, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe

    @property
    def data_config(self) -> Config:
        """Of the network whose resolution the data is loaded at."""
        return self.network.config

    def forward(self, batch: Batch, step: int, seeds: list[int]) -> dict[str, Tensor]:
        """`seeds` has one for each window."""
        targets = self.targets(batch)  # first, since it waits for the GPU
        return losses.supervised_losses(self.predict(batch.images, step, seeds), targets)

    def targets(self, batch: Batch) -> Targets:
        return losses.true_targets(batch, self.network.config.causal)

    def predict(self, images: Tensor, step: int = 0, seeds: list[int] | None = None) -> Output:
        if seeds is not None and self.recipe.augment:
            images = augment(images, seeds)
        return self.run(self.network, images, self.is_causal(step))

    def run(self, network: Omega, images: Tensor, causal: bool = False) -> Output:
        """Only the network may use bfloat16: in the targets and the losses it would round the geometry."""
        device = images.device.type
        with torch.autocast(device, torch.bfloat16, self.recipe.precision == "auto" and machine.has_bfloat16(device)):
            return network(images, causal)

    def is_causal(self, step: int) -> bool:
        return self.network.config.causal and step % 5 in CAUSAL_STEPS

    def held_out(self, batch: Batch) -> tuple[Output, Targets]:
        return self.predict(batch.images), self.targets(batch)

    def after_step(self) -> None:
        """Called once the weights have changed."""

    def conclude(self, scores: dict[str, float]) -> None:
        """Called with the held-out scores before the result is saved."""
