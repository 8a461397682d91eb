"""Rounds of attention within each frame and then across frames."""

import torch
from torch import Tensor, nn

from omega_core.network.model.config import Config
from omega_core.network.model.layers import Block, Memory, Rope, learned, token_mask


class Aggregator(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.leading = learned(0.5, 2, config.leading, config.width)  # the first frame's; the others'
        self.rope = Rope(config.width // config.heads, counted=config.is_original)
        self.frame_blocks, self.inter_frame_blocks = (
            nn.ModuleList(Block(config.width, config.heads, qk_norm=True) for _ in range(config.rounds))
            for _ in range(2)
        )

    def forward(
        self, patches: Tensor, places: Tensor, visible: Tensor | None, memory: Memory | None, focus: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        """Leading tokens (B, S, leading, 2 width) and the four tapped rounds' patches. See `Omega.fuse`."""
        batch, frames, rows, columns, width = patches.shape
        count = self.config.leading
        rotation = self.rope(rows, columns, count)
        in_every_frame = (rotation[0].repeat(frames, 1, 1), rotation[1].repeat(frames, 1, 1))
        leading = torch.where(places[:, None, None] == 0, self.leading[0], self.leading[1])
        x = torch.cat([leading.expand(batch, -1, -1, -1), patches.flatten(2, 3)], 2)
        taps = {}
        for index, (within, across) in enumerate(zip(self.frame_blocks, self.inter_frame_blocks, strict=True)):
            framed = within(x.flatten(0, 1), rotation).view_as(x)
            crossing = framed[:, :, :count] if index in self.config.register_rounds else framed
            mask = token_mask(visible, crossing.shape[2])
            turns = self.config.is_original and index not in self.config.register_rounds
            x = across(crossing.reshape(batch, -1, width), in_every_frame if turns else None, mask, memory).view_as(
                crossing
            )
            if index in self.config.register_rounds:
                x = torch.cat([x, framed[:, :, count:]], 2)
            if index in self.config.tap_rounds:
                halves = [
                    (half if focus is None else half.index_select(1, focus))[:, :, count:] for half in (framed, x)
                ]
                taps[index] = torch.cat(halves, -1).unflatten(2, (rows, columns))
        tokens = torch.cat([framed[:, :, :count], x[:, :, :count]], -1)
        return tokens, [taps[index] for index in self.config.tap_rounds]
