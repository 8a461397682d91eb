"""The text head's own file. It names the model whose tokens it reads, and the sentence encoder that it matches."""

import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from safetensors.torch import save_file

from omega_core.errors import OmegaError
from omega_core.io import tensor_files
from omega_core.network.model import checkpoint
from omega_core.network.model.catalogue import Checkpoint, find
from omega_core.network.model.config import Config
from omega_core.network.model.heads import TextHead
from training import weights
from training.destination import claim

KIND = "text-head"
FIELDS = ("text_blocks", "text_width", "text_encoder")


@dataclass(frozen=True, eq=False)
class Head:
    module: TextHead
    config: Config
    """The backbone's, with this head's fields."""
    backbone: Checkpoint

    def save(self, path: Path, model: str) -> None:
        """`model` is the backbone as the user named it."""
        metadata = {
            "config": json.dumps({name: getattr(self.config, name) for name in FIELDS}),
            "model": str(self.backbone.path) if Path(model).expanduser().is_file() else model,
            "digest": self.backbone.digest,
            "licence": self.config.licence,
        }
        state = {name: value.half() for name, value in self.module.state_dict().items()}
        tensor_files.write(path, KIND, metadata, partial(save_file, state))

    @classmethod
    def load(cls, path: Path, model: str | None = None) -> "Head":
        """`model` says where the backbone is now."""
        metadata, tensors = tensor_files.read_metadata(path, KIND)
        backbone = find(model or metadata.get("model", ""))
        if backbone.digest != metadata.get("digest"):
            raise OmegaError(f"{path} was trained on other weights than those of {backbone.path}")
        try:
            config = replace(backbone.config, **tensor_files.read_config(metadata, tensors, Config()))
        except (TypeError, ValueError) as error:
            raise OmegaError(f"{path} has a bad configuration: {error}") from error
        return cls(checkpoint.filled(partial(TextHead, config), path), config, backbone)


def is_head(path: Path) -> bool:
    return tensor_files.kind_of(path) == KIND


def merge(path: Path, model: str | None, out: Path) -> None:
    """A whole model with this head, for which the node publishes `scene_embedding`."""
    checkpoint.require_suffix(out)
    head = Head.load(path, model)
    claim(out, "merge", head.backbone.path)
    network = weights.reconfigured(checkpoint.load(head.backbone), head.config)
    network.text_head = head.module
    checkpoint.save(network, out, command="merge")
