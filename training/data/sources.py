"""Telling what kind of training data a path is."""

import logging
from pathlib import Path

import torch

from omega_core.errors import OmegaError
from training.config import Data
from training.data import layouts, streams
from training.data.photos import Photos
from training.data.recording import Recording
from training.data.sample import Source
from training.data.scenes import Scenes

log = logging.getLogger("omega")


def open_source(data: Data, labels: bool) -> Source:
    """`labels` says that the recipe needs depth and poses."""
    source = _open(data, labels)
    if labels and not source.labelled:
        raise OmegaError(
            f"{data.path} has no frames with depth, pose and calibration: run `omega label` on it, or distil"
        )
    return source


def _open(data: Data, labels: bool) -> Source:
    path = Path(data.path).expanduser()
    if data.path == "rendered":
        from numba import cuda

        wanted = data.device == "auto" and torch.cuda.is_available()
        if wanted and not cuda.is_available():
            log.warning("rendering on the CPU, which is slow: Numba finds no CUDA toolkit (docs/training.md)")
        return Scenes(Path(data.textures) if data.textures else None, wanted and cuda.is_available())
    if (path / "rgb.txt").exists():
        stills = layouts.tum(path)
    elif (path / "image_names.json").exists():
        stills = layouts.authors(path)
    elif layouts.colmap_model(path):
        stills = layouts.colmap(path)
    elif path.suffix == ".npz" or (
        (path / "intrinsics.txt").exists() and any(p.with_suffix(".png").exists() for p in path.glob("*.jpg"))
    ):
        return Photos(path)
    else:
        stills = streams.footage(path, data.topic, data.depth_topic, data.pose_topic)
    return Recording(data.path, stills, data.stride, labels)
