"""`omega train sky`."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import trange

from omega_core.cli import options, stopping
from omega_core.errors import OmegaError
from omega_core.io import owned, tensor_files
from omega_core.network import sky
from omega_core.network.backend import Backend, Plan
from omega_core.network.backends import choice
from omega_core.network.model.catalogue import find
from training.adapters.fit import fit
from training.sky.pictures import FOLDS, Pictures

HIDDEN = 64
MISSED = 0.01
"""The share of held-out sky that may be missed, in the frames that are found to have some."""
FALSE_FRAMES = 0.005
"""The share of held-out frames with no sky in which some may be found."""
LEAST_PICTURES = 50
GREY_TWINS = 3
"""One picture in this many is also shown in grey, in which sky is hardest to tell from a wall."""


class Example(NamedTuple):
    image: np.ndarray
    is_sky: np.ndarray
    tokens: np.ndarray
    held_out: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, metavar="training.npz")
    parser.add_argument("--pictures", type=int, default=3000, help="to encode, held-out ones included")
    parser.add_argument("--steps", type=int, default=1500)
    options.add_settings(parser, {name: options.NETWORK[name] for name in ("model", "device", "threads")})


def run(args: argparse.Namespace) -> None:
    if args.pictures < LEAST_PICTURES:
        raise OmegaError(f"--pictures must be at least {LEAST_PICTURES}")
    source = find(args.model)
    _claim(sky.beside(source))
    pictures, plan = Pictures(args.data), Plan(source.config, *source.config.input_size(640, 480), 2)
    examples = encode(pictures, choice.open_torch(source, plan, options.settings(args)), args.pictures)
    held = [each for each in examples if each.held_out]
    trial = calibrate(train([each for each in examples if not each.held_out], args.steps), held)
    head = replace(train(examples, args.steps), thresholds=trial.thresholds)
    if stopping.asked():
        raise OmegaError("stopped before the head was trained; nothing was written")
    print(f"{report(trial, held)}\n{head.save(source)}")


def _claim(path: Path) -> None:
    if path.exists():
        try:
            tensor_files.read_metadata(path, sky.KIND)
        except OmegaError as error:
            raise owned.not_ours(path) from error


def encode(pictures: Pictures, backend: Backend, count: int) -> list[Example]:
    examples, size = [], (backend.plan.width, backend.plan.height)
    for index in trange(count, unit="picture", mininterval=2, leave=False):
        image, is_sky = pictures.draw(np.random.default_rng(index), size, held_out := index % FOLDS == 0)
        grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        for shown in (image, grey) if index % GREY_TWINS == 0 and (image != grey).any() else (image,):
            tokens = backend.numpy(backend.run("encode", shown)[0][0]).astype(np.float16)
            examples.append(Example(shown, is_sky, tokens, held_out))
    return examples


class Head(nn.Module):
    """`SkyHead`, to be trained."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local, self.context = nn.Linear(width, HIDDEN), nn.Linear(width, HIDDEN, bias=False)
        self.out = nn.Linear(HIDDEN, sky.CELLS**2)

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, h, w, width) to logits (B, CELLS h, CELLS w). With few real skies, it must not lean on one feature."""
        kept = F.dropout(torch.ones_like(tokens[:, :1, :1]), 0.25)
        mean = F.dropout(tokens.mean((1, 2), keepdim=True), 0.5)
        logits = self.out(F.relu(self.local(tokens * kept) + self.context(mean)))
        return F.pixel_shuffle(logits.permute(0, 3, 1, 2), sky.CELLS)[:, 0]


def train(examples: list[Example], steps: int) -> sky.SkyHead:
    """With no thresholds yet."""
    rows, columns, width = examples[0].tokens.shape
    cells = sky.CELLS * columns, sky.CELLS * rows

    def loss(batch: Tensor) -> Tensor:
        tokens = np.array([examples[index].tokens for index in batch])
        shares = [cv2.resize(np.float32(examples[i].is_sky), cells, interpolation=cv2.INTER_AREA) for i in batch]
        return F.binary_cross_entropy_with_logits(head(torch.tensor(tokens).float()), torch.tensor(np.array(shares)))

    torch.manual_seed(0)
    head = Head(width)
    fit(head, loss, len(examples), steps, batch=24, rate=3e-3)
    parts = head.local.weight.T, head.context.weight.T, head.local.bias, head.out.weight.T, head.out.bias
    return sky.SkyHead(*(np.ascontiguousarray(part.detach().numpy()) for part in (*parts, torch.zeros(2))))


def calibrate(head: sky.SkyHead, held: list[Example]) -> sky.SkyHead:
    seen = [(each, head.probabilities(each.tokens.astype(np.float32))) for each in held]
    skyless = [sky.surest_patch(cells) for each, cells in seen if not each.is_sky.any()]
    frame = np.quantile(skyless, 1 - FALSE_FRAMES)
    found = [sky.follow_edges(c, each.image)[each.is_sky] for each, c in seen if sky.surest_patch(c) > frame]
    if not sum(map(len, found)):
        raise OmegaError("the head finds none of the held-out sky: give it more --pictures and --steps")
    return replace(head, thresholds=np.array([frame, np.quantile(np.concatenate(found), MISSED)]))


def report(head: sky.SkyHead, held: list[Example]) -> str:
    found = np.array([head.mask(each.tokens.astype(np.float32), each.image) for each in held])
    truth = np.array([each.is_sky for each in held])
    outdoors = truth.any((1, 2))
    return (
        f"{len(held)} held-out pictures, against rendered and model-labelled sky: "
        f"{1 - found[truth].mean():.1%} missed, {found[outdoors][~truth[outdoors]].mean():.1%} of the rest taken, "
        f"and {found[~outdoors].mean():.2%} of pictures with none"
    )
