"""A projector that fits any transformer policy, and a small behaviour-cloning policy built on it."""

import json
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from safetensors.torch import save_file
from torch import Tensor, nn

from omega_core.errors import OmegaError, first_line
from omega_core.io import tensor_files
from omega_core.network.model.checkpoint import filled
from omega_core.network.model.layers import Block, learned


class RegisterProjector(nn.Module):
    """Appends a frame's registers to a policy's own tokens."""

    mean: Tensor
    spread: Tensor

    def __init__(self, register_width: int, policy_width: int, count: int = 16) -> None:
        super().__init__()
        self.project = nn.Linear(register_width, policy_width)
        self.slots = learned(0.02, count, policy_width)
        self.register_buffer("mean", torch.zeros(count, register_width))
        self.register_buffer("spread", torch.ones(register_width))

    def calibrate(self, registers: Tensor) -> None:
        """Most of each register never changes, so take out the mean of a sample, (N, count, width), before training."""
        self.mean, self.spread = registers.mean(0), registers.var(0).mean(0).sqrt() + 1e-4

    def forward(self, stream: Tensor, registers: Tensor) -> Tensor:
        """(B, T, policy width) and (B, count, register width) to (B, T + count, policy width)."""
        return torch.cat([stream, self.project((registers - self.mean) / self.spread) + self.slots], 1)


@dataclass(frozen=True)
class PolicyConfig:
    fingerprint: str
    register_width: int
    actions: int
    width: int = 64
    blocks: int = 2
    registers: int = 16
    state: int = 0
    """Numbers that the robot gives about itself."""
    chunk: int = 1
    period: float = 0.0
    """Seconds between the actions of a chunk."""


class Policy(nn.Module):
    action_mean: Tensor
    action_spread: Tensor
    state_mean: Tensor
    state_spread: Tensor

    def __init__(self, config: PolicyConfig) -> None:
        super().__init__()
        self.config, self.query = config, learned(0.02, 1, config.chunk, config.width)
        self.projector = RegisterProjector(config.register_width, config.width, config.registers)
        self.dropout = nn.Dropout(0.2)
        self.blocks = nn.Sequential(*(Block(config.width, 4) for _ in range(config.blocks)))
        self.head = nn.Sequential(nn.LayerNorm(config.width), nn.Linear(config.width, config.actions))
        self.register_buffer("action_mean", torch.zeros(config.actions))
        self.register_buffer("action_spread", torch.ones(config.actions))
        if config.state:
            self.embed_state = nn.Linear(config.state, config.width)
            self.register_buffer("state_mean", torch.zeros(config.state))
            self.register_buffer("state_spread", torch.ones(config.state))

    def forward(self, registers: Tensor, state: Tensor | None = None) -> Tensor:
        """(B, registers, width) and (B, state) to chunks of actions (B, chunk, A)."""
        if (given := 0 if state is None else state.shape[-1]) != self.config.state:
            raise OmegaError(f"the policy takes a state of {self.config.state} numbers, not {given}")
        stream = self.query.expand(len(registers), -1, -1)
        if state is not None and given:
            stream = stream + self.embed_state((state - self.state_mean) / self.state_spread)[:, None]
        stream = self.blocks(self.dropout(self.projector(stream, registers)))
        return self.head(stream[:, : self.config.chunk]) * self.action_spread + self.action_mean

    @torch.no_grad()
    def plan(self, registers: np.ndarray, state: ArrayLike = ()) -> np.ndarray:
        """(chunk, A): the action for the frame's own moment, and those for each `period` after it."""
        return self(torch.tensor(registers)[None], torch.tensor(np.asarray(state, np.float32))[None])[0].numpy()

    def act(self, registers: np.ndarray, state: ArrayLike = ()) -> np.ndarray:
        return self.plan(registers, state)[0]

    def save(self, path: Path) -> None:
        metadata = {"config": json.dumps(asdict(self.config))}
        tensor_files.write(path, "policy", metadata, partial(save_file, self.state_dict()))

    @classmethod
    def load(cls, path: Path) -> "Policy":
        metadata, tensors = tensor_files.read_metadata(path, "policy")
        try:
            config = PolicyConfig(**tensor_files.read_config(metadata, tensors, PolicyConfig("", 0, 0)))
        except (TypeError, ValueError) as error:
            raise OmegaError(f"{path} has a bad configuration: {first_line(error)}") from error
        return filled(partial(cls, config), path)
