"""The network cut into modules with plain tensors in and out. PyTorch runs these, and ONNX is exported from them."""

import torch
from torch import Tensor, nn

from omega_core.network.model.layers import Memory
from omega_core.network.model.omega import Omega


class Stage(nn.Module):
    def __init__(self, network: Omega, padded: bool) -> None:
        super().__init__()
        self.network, self.padded = network, padded

    def filled(self, slots: Tensor, count: Tensor) -> Tensor | None:
        """Which slots hold a frame, (1, S), or None where all do."""
        return (torch.arange(slots.shape[0], device=count.device) < count)[None] if self.padded else None


class Encode(Stage):
    def forward(self, image: Tensor) -> tuple[Tensor]:
        """RGB bytes (H, W, 3) to patch tokens (1, h, w, width)."""
        return (self.network.encode(image.float().permute(2, 0, 1)[None] / 255),)


class FuseWindow(Stage):
    def forward(self, patches: Tensor, count: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The first `count` of (S, h, w, width) to all cameras, all leading tokens, and the newest frame's taps."""
        fused = self.network.fuse(patches[None], self.filled(patches, count), focus=count.long() - 1)
        return fused.cameras[0], fused.tokens[0], torch.cat(fused.taps, 1)[0]


class FuseCausal(Stage):
    def forward(self, patches: Tensor, cache: Tensor, count: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """One frame, after the first `count` of the cache, to its camera, leading tokens, taps and cache entry."""
        slots = torch.arange(cache.shape[0] + 1, device=count.device)
        visible = ((slots < count) | (slots == cache.shape[0]))[None]
        memory = Memory(cache.flatten(0, 1)[None])
        fused = self.network.fuse(patches[None], visible, memory=memory, places=count)
        return fused.cameras[0], fused.tokens[0], torch.cat(fused.taps, 1)[0], memory.entry()


class Depth(Stage):
    def forward(self, taps: Tensor) -> tuple[Tensor, Tensor]:
        """(4, h, w, 2 width) to depth and confidence, each (H, W)."""
        depth, confidence = self.network.depth(taps.split(1))
        return depth[0], confidence[0]


class Text(Stage):
    def forward(self, tokens: Tensor, count: Tensor) -> tuple[Tensor]:
        """The first `count` of (S, leading, 2 width) to the text-aligned embedding."""
        assert self.network.text_head is not None
        return (self.network.text_head(tokens[None], self.filled(tokens, count))[0],)


def cut(network: Omega, padded: bool) -> dict[str, nn.Module]:
    kinds = {
        "encode": Encode,
        "fuse": FuseCausal if network.config.causal else FuseWindow,
        "depth": Depth,
        "text": Text,
    }
    return {name: kind(network, padded).eval() for name, kind in kinds.items()}
