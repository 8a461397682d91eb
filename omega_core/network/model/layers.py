"""The transformer block that every part of the network is made of."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Rotation = tuple[Tensor, Tensor]


def learned(size: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(nn.init.uniform_(torch.empty(shape), -2 * size, 2 * size))


class Norm(nn.LayerNorm):
    """LayerNorm in float32, whatever the precision around it."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.float())


class LayerScale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.full((width,), 0.5))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gamma


class Rope(nn.Module):
    """Rotary position tables for a grid of patches."""

    periods: Tensor

    def __init__(self, head_width: int, counted: bool = False) -> None:
        """`counted` positions number the patches from 1. The others span the long side from -1 to 1, in turns."""
        super().__init__()
        self.counted = counted
        self.register_buffer("periods", rope_periods(head_width))

    def forward(self, rows: int, columns: int, leading: int) -> Rotation:
        """Cosines and signed sines, (leading + rows * columns, 1, head width). Leading tokens do not turn."""
        y, x = (torch.arange(count, device=self.periods.device) for count in (rows, columns))
        grid = torch.stack(torch.meshgrid(y, x, indexing="ij"), -1).reshape(-1, 2, 1)
        places = grid + 1 if self.counted else 2 * math.pi * (2 * (grid + 0.5) / max(rows, columns) - 1)
        angles = F.pad((places / self.periods).flatten(1), (0, 0, leading, 0))[:, None]
        return torch.cat([angles.cos(), angles.cos()], -1), torch.cat([-angles.sin(), angles.sin()], -1)


def rope_periods(head_width: int) -> Tensor:
    count = head_width // 4
    return 100 ** (torch.arange(count, device="cpu") / count)


def rotate(x: Tensor, rotation: Rotation) -> Tensor:
    front, back = x.chunk(2, -1)
    return x * rotation[0] + torch.cat([back, front], -1) * rotation[1]


class Memory:
    """Earlier frames' keys and values, (B, tokens, memory width), dealt to the cross-frame blocks in turn."""

    def __init__(self, past: Tensor) -> None:
        self.past = past
        self.fresh: list[Tensor] = []

    def prepend(self, new: Tensor) -> Tensor:
        """Put the past in front of one block's keys or values (B, T, heads, head width), and keep the new ones."""
        start, flat = sum(part.shape[-1] for part in self.fresh), new.flatten(2)
        past = self.past[..., start : start + flat.shape[-1]]
        if self.fresh and (leading := self.fresh[0].shape[1]) > flat.shape[1]:  # a block of camera tokens alone
            past, flat = past[:, ::leading], flat.expand(-1, leading, -1)
        self.fresh.append(flat)
        return torch.cat([past.unflatten(-1, new.shape[2:]).to(new.dtype), new], 1)

    def entry(self) -> Tensor:
        """What this pass adds to the cache, (B, T, memory width)."""
        return torch.cat([part.float() for part in self.fresh], -1)


class Block(nn.Module):
    """Pre-norm attention, then a pre-norm MLP."""

    def __init__(
        self, width: int, heads: int, qk_norm: bool = False, mlp_ratio: int = 4, epsilon: float = 1e-5
    ) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = Norm(width, epsilon), Norm(width, epsilon)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.q_norm, self.k_norm = (Norm(width // heads) if qk_norm else nn.Identity() for _ in range(2))
        self.fc1 = nn.Linear(width, mlp_ratio * width)
        self.fc2 = nn.Linear(mlp_ratio * width, width)
        self.ls1, self.ls2 = LayerScale(width), LayerScale(width)

    def forward(
        self, x: Tensor, rotation: Rotation | None = None, mask: Tensor | None = None, memory: Memory | None = None
    ) -> Tensor:
        """(B, T, width) to the same. `mask` is true where a query may see a key."""
        q, k, v = (part.unflatten(-1, (self.heads, -1)) for part in self.qkv(self.norm1(x)).chunk(3, -1))
        q, k = self.q_norm(q), self.k_norm(k)
        if rotation is not None:
            q, k = rotate(q, rotation), rotate(k, rotation)
        if memory is not None:
            k, v = memory.prepend(k), memory.prepend(v)
        q, k, v = (part.to(v.dtype).transpose(1, 2) for part in (q, k, v))
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=mask)
        x = x + self.ls1(self.proj(mixed.transpose(1, 2).flatten(2)))
        return x + self.ls2(self.fc2(F.gelu(self.fc1(self.norm2(x)))))


def token_mask(visible: Tensor | None, tokens: int) -> Tensor | None:
    """Spread a mask over frames, (queries or 1, keys), to `tokens` tokens a frame."""
    if visible is None:
        return None
    queries, keys = visible.shape
    rows = tokens if queries > 1 else 1
    return visible[:, None, :, None].expand(-1, rows, -1, tokens).reshape(queries * rows, keys * tokens)
