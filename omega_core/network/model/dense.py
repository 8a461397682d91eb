"""The dense heads: four rounds' patch tokens to depth, points or features."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from omega_core.network.model.config import Config
from omega_core.network.model.layers import Norm


def add_position_code(x: Tensor, aspect: float) -> Tensor:
    """Add sines and cosines of position to a map (N, C, h, w) of an image whose width over height is `aspect`."""
    quarter = x.shape[1] // 4
    frequencies = 100 ** -(torch.arange(quarter, device=x.device) / quarter)

    def code(count: int, span: float, padding: tuple[int, int]) -> Tensor:
        along = (2 * torch.arange(count, device=x.device) + 1 - count) / count * span / (aspect * aspect + 1) ** 0.5
        angles = along[:, None] * frequencies
        return F.pad(0.1 * torch.cat([angles.sin(), angles.cos()], 1), padding).T.to(x.dtype)

    return x + code(x.shape[3], aspect, (0, 2 * quarter))[:, None] + code(x.shape[2], 1, (2 * quarter, 0))[:, :, None]


def enlarged(x: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(x.float(), size, mode="bilinear", align_corners=True)


class Residual(nn.Module):
    def __init__(self, channels: int, rectified_skip: bool) -> None:
        super().__init__()
        self.rectified_skip = rectified_skip
        self.conv1, self.conv2 = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        rectified = F.relu(x)
        return (rectified if self.rectified_skip else x) + self.conv2(F.relu(self.conv1(rectified)))


class Level(nn.Module):
    """Brings one round's tokens to its own scale and merges them into the running map."""

    def __init__(self, config: Config, channels: int, fused: int, zoom: float, coded: bool) -> None:
        super().__init__()
        self.zoom, self.coded = int(zoom), coded
        self.project = nn.Linear(2 * config.width, channels)
        self.resize: nn.Module = nn.Identity()
        if zoom > 1:  # a transposed convolution, written so that every TensorRT can build it in bfloat16
            self.resize = nn.Conv2d(channels, channels * self.zoom**2, 1)
        elif zoom < 1:
            self.resize = nn.Conv2d(channels, channels, 3, 2, 1)
        self.narrow = nn.Conv2d(channels, fused, 3, padding=1, bias=False)
        self.lateral = Residual(fused, config.is_original) if zoom >= 1 else nn.Identity()
        self.refine, self.out = Residual(fused, config.is_original), nn.Conv2d(fused, fused, 1)

    def forward(self, tokens: Tensor, coarser: Tensor | None) -> Tensor:
        x = self.project(tokens).permute(0, 3, 1, 2)
        x = self.resize(add_position_code(x, x.shape[3] / x.shape[2]) if self.coded else x)
        x = self.lateral(self.narrow(F.pixel_shuffle(x, self.zoom) if self.zoom > 1 else x))
        if coarser is not None:  # `out` is pointwise, so it commutes with enlarging and has run at the smaller size
            x = x + enlarged(coarser, x.shape[2:]).to(x.dtype)
        return self.out(self.refine(x))


class Pyramid(nn.Module):
    """What every dense head begins with. `coded` levels are told their position."""

    def __init__(self, config: Config, fused: int, coded: bool = True) -> None:
        super().__init__()
        self.norm = Norm(2 * config.width)
        self.levels = nn.ModuleList(
            Level(config, channels, fused, zoom, coded)
            for channels, zoom in zip(config.tap_channels, (4, 2, 1, 0.5), strict=True)
        )

    def merged(self, taps: Sequence[Tensor]) -> Tensor:
        """Four (N, h, w, 2 width) to (N, fused, 4 h, 4 w)."""
        x = self.levels[3](self.norm(taps[3]), None)
        for index in (2, 1, 0):
            x = self.levels[index](self.norm(taps[index]), x)
        return x


class DenseHead(Pyramid):
    def __init__(self, config: Config) -> None:
        super().__init__(config, config.dense_channels)
        self.depth, self.confidence = (nn.Conv2d(config.dense_channels, 16, 1) for _ in range(2))

    def forward(self, taps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Depth along z and confidence (at least 1), each (N, H, W)."""
        x = self.merged(taps).float()
        x = add_position_code(x, x.shape[3] / x.shape[2])
        with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):  # bfloat16 would terrace the depth
            depth, confidence = (F.pixel_shuffle(head(x), 4)[:, 0].exp() for head in (self.depth, self.confidence))
        return depth, 1 + confidence


class Features(Pyramid):
    """The original VGGT's pyramid, enlarged until a patch is `cells` across."""

    def __init__(self, config: Config, fused: int, channels: int, cells: int, coded: bool) -> None:
        super().__init__(config, fused, coded)
        self.cells, self.smooth = cells, nn.Conv2d(fused, channels, 3, padding=1)

    def features(self, taps: Sequence[Tensor]) -> Tensor:
        rows, columns = taps[0].shape[1:3]
        x = self.smooth(enlarged(self.merged(taps), (8 * rows, 8 * columns)))
        return enlarged(x, (self.cells * rows, self.cells * columns))


class FullSizeHead(Features):
    """The original VGGT's depth head or, with `points`, its point head."""

    def __init__(self, config: Config, points: bool = False) -> None:
        super().__init__(config, config.dense_channels, config.dense_channels // 2, config.patch, coded=True)
        self.points = points
        self.hidden = nn.Conv2d(config.dense_channels // 2, 32, 3, padding=1)
        self.last = nn.Conv2d(32, 4 if points else 2, 1)

    def forward(self, taps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Depth (N, H, W), or points (N, H, W, 3) in the first camera's frame; and confidence (N, H, W)."""
        x = self.features(taps)
        x = F.relu(self.hidden(add_position_code(x, x.shape[3] / x.shape[2]))).float()
        with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
            x = self.last(x)
        values = (x[:, :3].sign() * x[:, :3].abs().expm1()).movedim(1, -1) if self.points else x[:, 0].exp()
        return values, 1 + x[:, -1].exp()
