"""Saving maps, and loading one for the model at hand. Both may run on any thread."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2

from omega_core.errors import OmegaError
from omega_core.map import file
from omega_core.map.depth import signature
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot
from omega_core.network import Network


def save(maps: Sequence[Snapshot], network: Network, path: Path) -> list[Path]:
    """The first as `path`, and any second beside it. Returns the files."""
    if not maps:
        raise OmegaError("there is no map to save yet")
    paths = [path, path.with_suffix(f".earlier{path.suffix}")][: len(maps)]
    for snapshot, each in zip(maps, paths, strict=True):
        file.save(snapshot, network.digest, each)
    return paths


def load(path: Path, network: Network) -> Snapshot:
    snapshot, digest = file.load(path)
    size = network.config.input_size(*snapshot.camera.size)

    def indexed(keyframe: Keyframe) -> Keyframe:
        """Other weights describe places in other terms."""
        if digest == network.digest or keyframe.dense is None:
            return keyframe
        seen = network.predict_images([cv2.resize(keyframe.dense.image(), size, interpolation=cv2.INTER_AREA)])
        return replace(keyframe, dense=replace(keyframe.dense, signature=signature(seen.appearance)))

    return replace(snapshot, keyframes={number: indexed(keyframe) for number, keyframe in snapshot.keyframes.items()})
