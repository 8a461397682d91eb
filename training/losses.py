"""Losses on cameras, depth, points and matches. Each is the mean over windows, and is least at the truth."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from torch import Tensor

from omega_core.network.model.omega import Output
from training.data.sample import Batch

WEIGHTS = {"camera": 1.5, "depth": 1.0, "confidence": 0.1, "sky": 0.3, "points": 1.0, "matching": 0.03, "tokens": 1.0}
SKY_DEPTH, MOST_CONFIDENT = 30.0, 1000.0
TEMPERATURE = 0.1


class Targets(NamedTuple):
    """In the first camera's frame, with the mean distance of the points from it as the unit."""

    cameras: Tensor
    """(B, S, 9), encoded as the network's are."""
    depth: Tensor
    """(B, S, H, W); 0 where unknown, infinite for sky."""


def rotations(cameras: Tensor) -> Tensor:
    x, y, z, w = F.normalize(cameras[..., 3:7], dim=-1).unbind(-1)
    zero = torch.zeros_like(x)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).unflatten(-1, (3, 3))
    return torch.eye(3, device=x.device) + 2 * w[..., None, None] * cross + 2 * cross @ cross


def in_first_camera(cameras: Tensor, depth: Tensor, stride: int) -> Tensor:
    """The points (B, S, N, 3) of every `stride`th pixel."""
    height, width = depth.shape[-2:]
    y, x = ((torch.arange(stride // 2, n, stride, device=depth.device) + 0.5) * 2 / n - 1 for n in (height, width))
    grid = torch.cartesian_prod(y, x) * (cameras[..., None, 7:].clamp(max=3) / 2).tan()
    rays = F.pad(grid.flip(-1), (0, 1), value=1)
    return (rays * _every(depth, stride)[..., None] - cameras[..., None, :3]) @ rotations(cameras)


def _every(maps: Tensor, stride: int) -> Tensor:
    return maps[..., stride // 2 :: stride, stride // 2 :: stride].flatten(-2)


def _mean(values: Tensor, mask: Tensor) -> Tensor:
    return ((values * mask).flatten(1).sum(1) / mask.flatten(1).sum(1).clamp_min(1)).mean()


def _known(depth: Tensor) -> tuple[Tensor, Tensor]:
    """Where there is depth, and the depth with ones elsewhere."""
    known = (depth > 0) & depth.isfinite()
    return known, torch.where(known, depth, 1)


def normalised(cameras: Tensor, depth: Tensor, causal: bool) -> Targets:
    """Causal weights take the unit from the first frame alone, since that is all that the first frame can know."""
    frames = slice(1 if causal else None)
    known, filled = _known(depth[:, frames])
    distances = in_first_camera(cameras[:, frames], filled, 1).norm(dim=-1)
    counted = known.flatten(2)
    unit = ((distances * counted).sum((1, 2)) / counted.sum((1, 2)).clamp_min(1)).clamp_min(1e-6)[:, None, None]
    return Targets(torch.cat([cameras[..., :3] / unit, cameras[..., 3:]], -1), depth / unit[..., None])


def true_targets(batch: Batch, causal: bool) -> Targets:
    from_first = torch.linalg.inv(batch.poses.double()) @ batch.poses[:, :1].double()
    turns = Rotation.from_matrix(from_first[..., :3, :3].flatten(0, 1).cpu().numpy()).as_quat()
    views = 2 * (batch.focal.new_tensor(batch.depth.shape[-2:]) / 2 / batch.focal.flip(-1)).atan()
    parts = (
        from_first[..., :3, 3].float(),
        batch.focal.new_tensor(turns).unflatten(0, from_first.shape[:2]),
        views[:, None].expand(-1, from_first.shape[1], -1),
    )
    return normalised(torch.cat(parts, -1), batch.depth, causal)


def relative(cameras: Tensor) -> tuple[Tensor, Tensor]:
    """Rotations (B, S, S, 3, 3) and translations (B, S, S, 3) from each camera to each other."""
    turns = rotations(cameras)[:, :, None] @ rotations(cameras)[:, None].mT
    return turns, cameras[:, :, None, :3] - (turns @ cameras[:, None, :, :3, None])[..., 0]


def camera_loss(got: Tensor, want: Tensor) -> Tensor:
    gap = (got - want).abs()
    quaternion = torch.minimum(gap[..., 3:7].sum(-1), (got + want)[..., 3:7].abs().sum(-1))
    (turns, steps), (true_turns, true_steps) = relative(got), relative(want)
    pairs = (turns - true_turns).abs().sum((-1, -2)) / 2 + (steps - true_steps).abs().sum(-1)
    return (gap[..., :3].sum(-1) + 2 * quaternion + 0.3 * gap[..., 7:].sum(-1)).mean() + pairs.mean()


def depth_losses(depth: Tensor, confidence: Tensor, want: Tensor) -> dict[str, Tensor]:
    """Confidence learns to be 0.2 over the error of log depth. Sky learns to be far, with no confidence."""
    known, filled = _known(want)
    log_depth = depth.log()
    confidence = confidence.clamp(max=MOST_CONFIDENT)
    error = log_depth - filled.log()
    offset = ((error * known).flatten(1).sum(1) / known.flatten(1).sum(1).clamp_min(1))[:, None, None, None]
    shape, edges = (error - offset).abs(), error.new_zeros(())
    for step in (1, 4, 16):
        for values, mask in ((error, known), (error.mT, known.mT)):
            edges = edges + _mean(
                (values[..., step:] - values[..., :-step]).abs(), mask[..., step:] & mask[..., :-step]
            )
    return {
        "depth": _mean(shape, known) + 0.3 * offset.abs().mean() + 0.5 * edges,
        "confidence": _mean(confidence * shape.detach() - 0.2 * confidence.log(), known),
        "sky": _mean(F.relu(math.log(SKY_DEPTH) - log_depth) / 3 + confidence.log(), want.isinf()),
    }


def point_loss(output: Output, targets: Targets) -> Tensor:
    known, filled = _known(targets.depth)
    gap = in_first_camera(output.cameras, output.depth, 4) - in_first_camera(targets.cameras, filled, 4)
    return _mean(gap.abs().sum(-1) / (1 + _every(filled, 4)), _every(known, 4))


def matching_loss(tokens: Tensor, targets: Targets) -> Tensor:
    """A later frame's patch tokens (B, S, h, w, C) should be most like the first frame's of the same place."""
    (known, filled), (rows, columns) = _known(targets.depth), tokens.shape[2:4]
    patch = filled.shape[-1] // columns
    points = in_first_camera(targets.cameras, filled, patch)[:, 1:]
    place = points[..., :2].flip(-1) / points[..., 2:].clamp_min(1e-6) / (targets.cameras[:, :1, None, 7:] / 2).tan()
    down, across = ((place.clamp(-1, 0.999) + 1) / 2).unbind(-1)
    index = (down * rows).long() * columns + (across * columns).long()
    there = _every(targets.depth[:, :1], patch).expand_as(index).gather(2, index)
    seen = _every(known, patch)[:, 1:] & (place.abs() < 1).all(-1) & ((there / points[..., 2] - 1).abs() < 0.1)
    features = F.normalize(tokens.flatten(2, 3).float(), dim=-1)
    logits = features[:, 1:] @ features[:, :1].mT / TEMPERATURE
    return _mean(-logits.log_softmax(-1).gather(3, index[..., None])[..., 0], seen)


def token_loss(output: Output, teacher: Output) -> Tensor:
    """On the leading tokens and each tapped round, each token normalised."""
    ours, theirs = ([F.layer_norm(x.float(), x.shape[-1:]) for x in (y.tokens, *y.taps)] for y in (output, teacher))
    return torch.stack([F.mse_loss(a, b) for a, b in zip(ours, theirs, strict=True)]).mean()


def supervised_losses(output: Output, targets: Targets) -> dict[str, Tensor]:
    return {
        "camera": camera_loss(output.cameras, targets.cameras),
        **depth_losses(output.depth, output.confidence, targets.depth),
        "points": point_loss(output, targets),
        "matching": matching_loss(output.taps[-1], targets),
    }


def total(losses: dict[str, Tensor]) -> Tensor:
    return torch.stack([WEIGHTS[name] * loss for name, loss in losses.items()]).sum()
