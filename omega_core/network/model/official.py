"""Meta's released state dicts, translated into our parameters."""

import math
import re
from dataclasses import replace

import torch
from torch import Tensor

from omega_core.network.model.config import PRESETS, Config
from omega_core.network.model.layers import rope_periods

_RENAMES = [
    (r"\.global_blocks\.", ".inter_frame_blocks."),
    (r"\.register_tokens$", ".storage_tokens"),
    (r"^depth_head\.", "dense_head."),
    (r"\.scratch\.output_conv1\.", ".smooth."),
    (r"\.scratch\.output_conv2\.0\.", ".hidden."),
    (r"\.scratch\.output_conv2\.2\.", ".last."),
    (r"\.empty_pose_tokens$", ".start"),
    (r"\.poseLN_modulation\.1\.", ".modulation."),
    (r"\.pose_branch\.fc1\.", ".branch.0."),
    (r"\.pose_branch\.fc2\.", ".branch.2."),
    (r"^track_head\.tracker\.", "track_head."),
    (r"\.virual_tracks$", ".virtual"),
    (r"\.(cross_)?attn\.(in|out)_proj", r".attention.\2_proj"),
    (r"\.corr_mlp\.fc1\.", ".correlate.0."),
    (r"\.corr_mlp\.fc2\.", ".correlate.2."),
    (r"\.(ffeat_updater|vis_predictor|conf_predictor)\.0\.", r".\1."),
    (r"^aggregator\.patch_embed\.", "encoder."),
    (r"^text_alignment_head\.", "text_head."),
    (r"\.patch_embed\.proj\.", ".embed."),
    (r"\.rope_embed\.", ".rope."),
    (r"\.(attn|mlp)\.", "."),
    (r"\.(trunk|readout_blocks)\.", ".blocks."),
    (r"\.(trunk_norm|language_token_norm)\.", ".norm."),
    (r"\.camera_branch\.", ".branch."),
    (r"\.embedding_projector\.", ".projector."),
    (r"\.projects\.(\d)", r".levels.\1.project"),
    (r"\.resize_layers\.(\d)", r".levels.\1.resize"),
    *((rf"\.scratch\.layer{i + 1}_rn", f".levels.{i}.narrow") for i in range(4)),
    *((rf"\.scratch\.refinenet{i + 1}", f".levels.{i}") for i in range(4)),
    (r"\.resConfUnit1\.", ".lateral."),
    (r"\.resConfUnit2\.", ".refine."),
    (r"\.out_conv\.", ".out."),
    (r"^dense_head\.proj\.", "dense_head.depth."),
    (r"^dense_head\.proj_conf\.", "dense_head.confidence."),
]


def rename(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def translate(released: dict[str, Tensor]) -> dict[str, Tensor]:
    state = {rename(name): value.float() for name, value in released.items()}
    state.pop("encoder.mask_token", None)
    state["encoder.leading"] = torch.cat([state.pop(f"encoder.{name}") for name in ("cls_token", "storage_tokens")], 1)
    state["aggregator.leading"] = torch.cat([state.pop(f"aggregator.{n}_token")[0] for n in ("camera", "register")], 1)
    if is_original(released):
        _translate_positions(state)
    for name in list(state):
        if name.endswith("bias_mask"):
            bias = name.removesuffix("_mask")
            state[bias] = state[bias] * state.pop(name)
        elif name.endswith(("embed.weight", "project.weight")):
            state[name] = state[name].flatten(1)
        elif re.search(r"levels\.[01]\.resize\.weight", name):  # transposed (in, out, k, k) to pointwise and a shuffle
            bias = name.replace("weight", "bias")
            state[bias] = state[bias].repeat_interleave(state[name].shape[-1] ** 2)
            state[name] = state[name].flatten(1).T.contiguous()[..., None, None]
    return state


def _translate_positions(state: dict[str, Tensor]) -> None:
    """The original pairs a head's quarters A with B and C with D. Swapping B and C in q and k gives our pairs."""
    table = state.pop("encoder.pos_embed")
    state["encoder.leading"][:, 0] += table[:, 0]
    state["encoder.positions"] = table[:, 1:].mT.unflatten(2, (math.isqrt(table.shape[1]), -1)).contiguous()
    head_width = len(state["aggregator.frame_blocks.0.q_norm.bias"])
    state["aggregator.rope.periods"] = rope_periods(head_width)
    for name, value in state.items():
        if re.match(r"aggregator\..*\.(qkv|[qk]_norm)\.", name):
            order, turned = torch.arange(len(value)), len(value) * 2 // 3 if "qkv" in name else len(value)
            order[:turned] = order[:turned].view(-1, 2, 2, head_width // 4).transpose(1, 2).flatten()
            state[name] = value[order]


def is_original(released: dict[str, Tensor]) -> bool:
    return "aggregator.patch_embed.pos_embed" in released


def configure(released: dict[str, Tensor], resolution: int) -> Config:
    """Of a released VGGT-Ω. The file holds no attention layout, so the released one is the only safe one."""
    config = Config(
        width=released["aggregator.camera_token"].shape[-1],
        resolution=resolution,
        trusted_cameras=True,
        licence="FAIR Noncommercial Research License",
    )
    text = released.get("text_alignment_head.embedding_projector.3.bias")
    return config if text is None else replace(config, text_blocks=4, text_width=len(text))


def configure_original(released: dict[str, Tensor], commercial: bool) -> Config:
    """Nothing in a file tells the two releases apart."""
    return replace(
        PRESETS["vggt"],
        width=released["aggregator.camera_token"].shape[-1],
        tap_channels=tuple(len(released[f"depth_head.projects.{level}.bias"]) for level in range(4)),
        dense_channels=len(released["depth_head.scratch.layer1_rn.weight"]),
        point_head="point_head.norm.bias" in released,
        track_width=len(released.get("track_head.tracker.corr_mlp.fc1.bias", ())),
        trusted_cameras=True,
        licence="VGGT License v1" if commercial else "CC BY-NC 4.0",
    )
