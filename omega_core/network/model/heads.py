"""The heads that read the leading tokens: cameras, and the text-aligned embedding."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from omega_core.network.model.config import Config
from omega_core.network.model.layers import Block, Memory, Norm, learned, token_mask


class CameraHead(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = 2 * config.width
        self.token_norm, self.norm = Norm(width), Norm(width)
        self.blocks = nn.ModuleList(
            Block(width, config.camera_heads, mlp_ratio=config.camera_mlp_ratio) for _ in range(config.camera_blocks)
        )
        last = nn.Linear(config.width, 9)
        self.branch = nn.Sequential(nn.Linear(width, config.width), nn.GELU(), last)
        last.weight = learned(0.001, 9, config.width)  # start near a still camera, with its view clear of the ReLU
        last.bias = nn.Parameter(
            torch.tensor([value / config.camera_passes for value in (0, 0, 0, 0, 0, 0, 1, 0.85, 1.1)])
        )

    def forward(self, tokens: Tensor, visible: Tensor | None, memory: Memory | None) -> Tensor:
        """(B, S, 9): camera_from_first as translation and xyzw quaternion; vertical and horizontal view in radians."""
        raw = self._read(self.token_norm(tokens).flatten(1, 2), tokens.shape[2], visible, memory)
        return torch.cat([raw[..., :7], F.relu(raw[..., 7:]) + 0.01], -1)

    def _read(self, x: Tensor, tokens: int, visible: Tensor | None, memory: Memory | None) -> Tensor:
        """Nine values a frame from `tokens` tokens a frame, of which the camera's is the first."""
        mask = token_mask(visible, tokens)
        for block in self.blocks:
            x = block(x, None, mask, memory)
        with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):  # bfloat16 would round the rotations
            return self.branch(self.norm(x[:, ::tokens]))


class IterativeCameraHead(CameraHead):
    """The original VGGT's, which reads only the camera tokens and corrects its own estimate."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        width, self.passes = 2 * config.width, config.camera_passes
        self.start = learned(0.02, 1, 1, 9)
        self.embed_pose, self.modulation = nn.Linear(9, width), nn.Linear(width, 3 * width)

    def forward(self, tokens: Tensor, visible: Tensor | None, memory: Memory | None) -> Tensor:
        camera = self.token_norm(tokens[:, :, 0])
        plain = F.layer_norm(camera, camera.shape[-1:], eps=1e-6)
        estimate: Tensor = self.start
        for index in range(self.passes):
            shift, scale, gate = self.modulation(F.silu(self.embed_pose(estimate))).float().chunk(3, -1)
            step = self._read(camera + gate * (plain * (1 + scale) + shift), 1, visible, memory)
            estimate = estimate + step if index else step
        return torch.cat([estimate[..., :7], F.relu(estimate[..., 7:])], -1)


class TextHead(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = 2 * config.width
        self.language_token = learned(0.02, 1, 1, width)
        self.token_norm, self.norm = Norm(width), Norm(width)
        self.blocks = nn.ModuleList(Block(width, config.camera_heads) for _ in range(config.text_blocks))
        self.projector = nn.Sequential(
            nn.Linear(width, config.width), nn.GELU(), Norm(config.width), nn.Linear(config.width, config.text_width)
        )

    def forward(self, tokens: Tensor, visible: Tensor | None = None) -> Tensor:
        """A window's leading tokens (B, S, leading, 2 width) to unit vectors (B, text width). `visible` is (1, S)."""
        x = torch.cat([self.language_token.expand(tokens.shape[0], -1, -1), self.token_norm(tokens).flatten(1, 2)], 1)
        mask = token_mask(visible, tokens.shape[2])
        if mask is not None:
            mask = torch.cat([mask[:, :1], mask], 1)  # the language token is as visible as the first frame
        for block in self.blocks:
            x = block(x, None, mask)
        return F.normalize(self.projector(self.norm(x[:, 0])).float(), dim=-1)
