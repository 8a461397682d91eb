"""VGGT-Ω and the original VGGT in three stages: `encode`, `fuse` and `depth`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from omega_core.network.model.aggregator import Aggregator
from omega_core.network.model.config import Config
from omega_core.network.model.dense import DenseHead, FullSizeHead
from omega_core.network.model.encoder import Encoder
from omega_core.network.model.heads import CameraHead, IterativeCameraHead, TextHead
from omega_core.network.model.layers import Memory
from omega_core.network.model.tracker import TrackHead


class Fused(NamedTuple):
    cameras: Tensor
    """(B, S, 9), as `CameraHead` gives them."""
    tokens: Tensor
    """(B, S, leading, 2 width): the camera token, then the registers."""
    taps: list[Tensor]
    """Four (B, S, h, w, 2 width), for the dense head."""


class Output(NamedTuple):
    cameras: Tensor
    tokens: Tensor
    taps: list[Tensor]
    depth: Tensor
    """(B, S, H, W), in the window's own unit."""
    confidence: Tensor


class Omega(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)
        self.aggregator = Aggregator(config)
        self.camera_head = IterativeCameraHead(config) if config.is_original else CameraHead(config)
        self.dense_head = FullSizeHead(config) if config.is_original else DenseHead(config)
        self.text_head = TextHead(config) if config.text_width else None
        self.point_head = FullSizeHead(config, points=True) if config.point_head else None
        self.track_head = TrackHead(config) if config.track_width else None

    def drop_point_heads(self) -> None:
        """The point and track heads, which no stage runs and no recipe trains."""
        self.point_head = self.track_head = None
        self.config = self.aggregator.config = replace(self.config, point_head=False, track_width=0)

    def encode(self, images: Tensor) -> Tensor:
        """RGB in [0, 1], (N, 3, H, W), to patch tokens (N, h, w, width)."""
        return self.encoder(images)

    def fuse(
        self,
        patches: Tensor,
        visible: Tensor | None = None,
        *,
        focus: Tensor | None = None,
        memory: Memory | None = None,
        places: Tensor | None = None,
    ) -> Fused:
        """Let the frames of each window, (B, S, h, w, width), see each other.

        `visible` (S or 1, remembered frames + S) says which frames each frame may see; by default all. `focus` lists
        the frames whose taps are wanted. With `memory`, `places` (S,) gives the frames' indices in their window.
        """
        if places is None:
            places = torch.arange(patches.shape[1], device=patches.device)
        tokens, taps = self.aggregator(patches, places, visible, memory, focus)
        return Fused(self.camera_head(tokens, visible, memory), tokens, taps)

    def depth(self, taps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Four (N, h, w, 2 width) to depth and confidence, each (N, H, W)."""
        return self.dense_head(taps)

    def forward(self, images: Tensor, causal: bool = False) -> Output:
        """The plain pass over whole windows of RGB in [0, 1], (B, S, 3, H, W)."""
        shape = images.shape[:2]
        visible = images.new_ones(shape[1], shape[1], dtype=torch.bool).tril() if causal else None
        fused = self.fuse(self.encode(images.flatten(0, 1)).unflatten(0, shape), visible)
        depth, confidence = self.depth([tap.flatten(0, 1) for tap in fused.taps])
        return Output(*fused, depth.unflatten(0, shape), confidence.unflatten(0, shape))
