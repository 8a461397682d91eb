"""Which optimiser moves which weights, and how fast at each step."""

import math

import torch
from torch.optim import Optimizer

from omega_core.errors import OmegaError
from omega_core.network.model.omega import Omega
from training.config import Recipe

WARM_UP = 0.05
"""Of the run's steps."""
DECAY = 0.05
"""Of matrices alone."""


def choose(network: Omega, recipe: Recipe) -> list[Optimizer]:
    """AdamW, and Muon if the recipe asks for it. Each group knows its `peak` learning rate."""
    groups: dict[tuple[bool, bool], list[torch.nn.Parameter]] = {}
    orthogonal = []
    for name, parameter in network.named_parameters():
        if not parameter.requires_grad:
            continue
        in_encoder = name.startswith("encoder")
        if recipe.muon and not in_encoder and "blocks." in name and parameter.ndim == 2:
            orthogonal.append(parameter)
        else:
            groups.setdefault((in_encoder, parameter.ndim > 1), []).append(parameter)
    peak, share = recipe.learning_rate, recipe.encoder_share
    settings = [
        {"params": parameters, "peak": peak * (share if in_encoder else 1), "weight_decay": DECAY * is_matrix}
        for (in_encoder, is_matrix), parameters in groups.items()
    ]
    chosen: list[Optimizer] = [torch.optim.AdamW(settings, betas=(0.9, 0.95), fused=True)] if settings else []
    if orthogonal:
        if recipe.fsdp or not hasattr(torch.optim, "Muon"):
            raise OmegaError("muon needs PyTorch 2.9 or later, and whole matrices, which fsdp does not keep")
        group = {"params": orthogonal, "peak": peak}
        chosen.append(torch.optim.Muon([group], weight_decay=DECAY, adjust_lr_fn="match_rms_adamw"))
    return chosen


def take_step(optimiser: Optimizer, step: int, steps: int) -> None:
    """At a rate that rises to the peak, and then falls as a cosine."""
    rate = min((step + 1) / (WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2)
    for group in optimiser.param_groups:
        group["lr"] = group["peak"] * rate
    optimiser.step()
    optimiser.zero_grad()
