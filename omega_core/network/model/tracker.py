"""The original VGGT's track head, which follows pixels of a window's first frame through the others."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from omega_core.network.model.config import Config
from omega_core.network.model.dense import Features
from omega_core.network.model.layers import learned

FEATURES, LEVELS, RADIUS, ITERATIONS = 128, 7, 4, 4
STRIDE = 2
"""Pixels across a cell of the feature maps."""
INPUTS = 3 * FEATURES + 4
"""Motion code, correlation and feature."""


class Followed(NamedTuple):
    positions: Tensor
    """(iterations, S, N, 2) as x and y in pixels. The last iteration is the result."""
    visibility: Tensor
    """(S, N), from 0 to 1."""
    confidence: Tensor


def sample(maps: Tensor, at: Tensor, padding: str) -> Tensor:
    """(S, C, h, w) at cells (S, N, K, 2), bilinearly, to (S, N, K, C)."""
    last = at.new_tensor(maps.shape[:1:-1]) - 1
    return F.grid_sample(maps, 2 * at / last.clamp_min(1) - 1, "bilinear", padding, align_corners=True).movedim(1, -1)


def place_code(at: Tensor, rows: int, columns: int) -> Tensor:
    """(N, INPUTS): a map of sines and cosines of each cell's position, sampled at (N, 2)."""
    frequencies = 1e4 ** -(torch.arange(INPUTS // 4, device=at.device).double() / (INPUTS // 4))
    inside = at.clamp_min(0).minimum(at.new_tensor([columns - 1, rows - 1]))[..., None]
    angles = [(inside.floor() + step) * frequencies for step in (0, 1)]
    before, after = (torch.cat([angle.sin(), angle.cos()], -1).float() for angle in angles)
    return before.lerp(after, inside.frac()).flatten(1)


def motion_code(moved: Tensor) -> Tensor:
    """(S, N, 2) in cells to (S, N, FEATURES + 4)."""
    angles = moved[..., None] * (31.25 * torch.arange(FEATURES // 4, device=moved.device))
    return torch.cat([torch.stack([angles.sin(), angles.cos()], -1).flatten(2), moved / 518, moved / 518], -1)


class TrackBlock(nn.Module):
    """Unlike the trunk's block, its first residual starts from the normalised input."""

    def __init__(self, width: int, crosses: bool = False) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.norm_context = nn.LayerNorm(width) if crosses else None
        self.attention = nn.MultiheadAttention(width, 8, batch_first=True)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor, others: Tensor | None = None) -> Tensor:
        x = self.norm1(x)
        keys = x if self.norm_context is None else self.norm_context(others)
        x = x + self.attention(x, keys, keys, need_weights=False)[0]
        return x + self.fc2(F.gelu(self.fc1(self.norm2(x))))


class Updater(nn.Module):
    """Attention along each track, and between tracks by way of a few virtual ones."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.virtual = learned(0.5, 1, 64, 1, width)
        self.input_norm, self.input_transform = nn.LayerNorm(INPUTS), nn.Linear(INPUTS, width)
        self.output_norm, self.flow_head = nn.LayerNorm(width), nn.Linear(width, 2 + FEATURES)
        (
            self.time_blocks,
            self.space_virtual2point_blocks,
            self.space_virtual_blocks,
            self.space_point2virtual_blocks,
        ) = (nn.ModuleList(TrackBlock(width, crosses) for _ in range(6)) for crosses in (False, True, False, True))

    def forward(self, inputs: Tensor) -> Tensor:
        """(S, N, INPUTS) to each point's step and change of feature, (S, N, 2 + FEATURES)."""
        real = start = self.input_transform(self.input_norm(inputs))
        virtual = self.virtual[:, :, 0].expand(len(inputs), -1, -1)
        for index, along in enumerate(self.time_blocks):
            real, virtual = (along(x.transpose(0, 1)).transpose(0, 1) for x in (real, virtual))
            virtual = self.space_virtual_blocks[index](self.space_virtual2point_blocks[index](virtual, real))
            real = self.space_point2virtual_blocks[index](real, virtual)
        return self.flow_head(self.output_norm(real + start))


class TrackHead(nn.Module):
    """Run it in float32: its motion code turns by up to 969 radians a cell."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config.track_width
        self.feature_extractor = Features(config, FEATURES, FEATURES, config.patch // STRIDE, coded=False)
        self.query_ref_token = learned(0.5, 1, 2, INPUTS)  # the first frame's; the others'
        self.correlate = nn.Sequential(
            nn.Linear(LEVELS * (2 * RADIUS + 1) ** 2, width), nn.GELU(), nn.Linear(width, FEATURES)
        )
        self.updateformer = Updater(width)
        self.fmap_norm, self.ffeat_norm = nn.LayerNorm(FEATURES), nn.LayerNorm(FEATURES)
        self.ffeat_updater = nn.Linear(FEATURES, FEATURES)
        self.vis_predictor, self.conf_predictor = nn.Linear(FEATURES, 1), nn.Linear(FEATURES, 1)

    def forward(self, taps: Sequence[Tensor], queries: Tensor) -> Followed:
        """Four (S, h, w, 2 width), and (N, 2) pixels of the first frame. The points influence each other."""
        frames = [self.feature_extractor.features([tap[[index]] for tap in taps]) for index in range(len(taps[0]))]
        pyramid = [self.fmap_norm(torch.cat(frames).movedim(1, -1)).movedim(-1, 1)]
        for _ in range(LEVELS - 1):
            pyramid.append(F.avg_pool2d(pyramid[-1], 2))
        start, later = queries / STRIDE, torch.arange(len(frames), device=queries.device)[:, None, None] > 0
        at = start.expand(len(frames), -1, -1)
        feature = sample(pyramid[0][:1], at[:1, :, None], "border")[:, :, 0].expand(len(frames), -1, -1)
        code = place_code(start, *pyramid[0].shape[2:]) + self.query_ref_token[0, later[..., 0].long()]
        positions = []
        for _ in range(ITERATIONS):
            alike = self.correlate(correlations(pyramid, at, feature))
            update = self.updateformer(torch.cat([motion_code(at - start), alike, feature], -1) + code)
            at = at + later * update[..., :2]
            feature = feature + F.gelu(self.ffeat_updater(self.ffeat_norm(update[..., 2:])))
            positions.append(STRIDE * at)
        visibility, confidence = (head(feature)[..., 0].sigmoid() for head in (self.vis_predictor, self.conf_predictor))
        return Followed(torch.stack(positions), visibility, confidence)


def correlations(pyramid: Sequence[Tensor], at: Tensor, feature: Tensor) -> Tensor:
    """Of each point's feature with the cells around it at each level. Sampling first spares a whole map a point."""
    steps = torch.arange(-RADIUS, RADIUS + 1, device=at.device)
    offsets = torch.cartesian_prod(steps, steps)
    around = (sample(maps, at[:, :, None] / 2**level + offsets, "zeros") for level, maps in enumerate(pyramid))
    return torch.cat([(cells @ feature[..., None])[..., 0] for cells in around], -1) / FEATURES**0.5
