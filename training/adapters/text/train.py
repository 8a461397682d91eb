"""`omega train text`."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from omega_core.cli import options
from omega_core.errors import OmegaError
from omega_core.network import Network
from omega_core.network.model import checkpoint
from omega_core.network.model.catalogue import find
from omega_core.network.model.heads import TextHead
from training.adapters.fit import fit
from training.adapters.text import data
from training.adapters.text.head import Head, is_head
from training.adapters.text.model import DEFAULT_ENCODER, SentenceEncoder
from training.destination import claim, destination

TEMPERATURE = 0.05


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--captions", type=Path, metavar="FILE", help="JSON lines of input, caption, start and end")
    source.add_argument("--rendered", type=int, metavar="N", help="this many rendered clips, with generated captions")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.safetensors", help="the head")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER, help="a Hugging Face sentence encoder")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--blocks", type=int, default=1, help="in the head")
    options.add_settings(parser, {name: options.NETWORK[name] for name in ("model", "device", "threads")})


def run(args: argparse.Namespace) -> None:
    checkpoint.require_suffix(args.out)
    source = find(args.model)
    if not is_head(args.out):
        claim(args.out, "text", source.path)
    backbone = Network(replace(options.settings(args), window=2, backend="torch"))
    encoder = SentenceEncoder(args.encoder)
    clips = (
        data.captioned(args.captions, backbone.config)
        if args.captions
        else data.rendered(args.rendered, backbone.config)
    )
    examples = [
        (backbone.predict_images(clip.images).window_tokens, clip.caption, clip.group)
        for clip in tqdm(clips, "clips", args.rendered)
    ]
    groups = list(dict.fromkeys(group for _, _, group in examples))
    if len(groups) < 5:
        raise OmegaError(f"only {len(groups)} captioned stretches are half a second long: at least 5 are needed")
    captions, held = sorted({caption for _, caption, _ in examples}), set(groups[::5])
    tokens = torch.from_numpy(np.array([example[0] for example in examples]))
    texts = encoder.embed(captions)
    labels, is_held = (
        torch.tensor(column) for column in zip(*((captions.index(c), g in held) for _, c, g in examples), strict=True)
    )
    name = str(Path(args.encoder).resolve()) if Path(args.encoder).is_dir() else args.encoder
    config = replace(backbone.config, text_blocks=args.blocks, text_width=texts.shape[1], text_encoder=name)
    torch.manual_seed(0)
    head = TextHead(config)
    align(head, tokens[~is_held], labels[~is_held], texts, args.steps)
    with torch.no_grad():
        ranks = (torch.cat([head(part) for part in tokens[is_held].split(64)]) @ texts.T).argsort(descending=True)
    Head(head, config, source).save(out := destination(args.out), args.model)
    kind = "captions" if args.captions else "generated captions"
    print(f"{int(is_held.sum())} held-out clips, each against {len(captions)} {kind}: {out}")
    for k in (1, 3):
        share = (ranks[:, :k] == labels[is_held, None]).any(1).float().mean()
        print(f"top-{k} {share:.1%} (chance {min(k / len(captions), 1):.1%})")


def align(head: TextHead, tokens: Tensor, labels: Tensor, texts: Tensor, steps: int) -> None:
    """Symmetric InfoNCE, in which clips with the same caption count as matches."""

    def loss(rows: Tensor) -> Tensor:
        logits = head(tokens[rows]) @ texts[labels[rows]].T / TEMPERATURE
        same = (labels[rows, None] == labels[rows]).float()
        return (
            F.cross_entropy(logits, same / same.sum(1, True)) + F.cross_entropy(logits.T, same / same.sum(1, True))
        ) / 2

    fit(head, loss, len(tokens), steps, batch=48, rate=3e-4)
