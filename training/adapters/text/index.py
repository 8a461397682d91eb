"""A recording's moments as vectors, computed once."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from omega_core.cli import options
from omega_core.errors import OmegaError
from omega_core.frame import View
from omega_core.io.footage import Footage
from omega_core.network import Network
from omega_core.network.window import Window
from omega_core.settings import Settings
from training.adapters.text.data import moments
from training.adapters.text.head import Head, is_head


def write_index(footage: Footage, settings: Settings, backbone: str | None, path: Path) -> None:
    """The settings' `model` is a text head, or a whole model that has one."""
    model = settings.model
    head = Head.load(Path(model), backbone) if is_head(Path(model)) else None
    network = Network(replace(settings, model=str(head.backbone.path) if head else model, backend="torch", window=2))
    if not (encoder := (head or network).config.text_encoder):
        raise OmegaError(f"{model} names no sentence encoder: give --model a head that `omega train text` wrote")

    def embedded() -> Iterator[tuple[int, np.ndarray | None]]:
        with closing(options.progress(footage, "indexing")) as frames:
            for number, (stamp, (before, image)) in enumerate(moments(frames, network.config)):
                views = View(number, 0, before), View(number + 1, stamp, image)  # so that each is encoded once
                seen = network.predict(Window(views), depth=False)
                yield (
                    stamp,
                    head.module(torch.from_numpy(seen.window_tokens)[None])[0].numpy() if head else seen.embedding,
                )

    with torch.no_grad():
        found = list(embedded())
    if not found:
        raise OmegaError("the recording is shorter than half a second")
    stamps, vectors = (np.array(column) for column in zip(*found, strict=True))
    if not np.isfinite(vectors).all():
        raise OmegaError("the network's output is not finite")
    np.savez(path, stamps=stamps, vectors=vectors, encoder=encoder)
