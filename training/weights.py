"""The network that a run starts from, which of its weights may change, and what it leaves."""

import copy
import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from omega_core.errors import OmegaError, first_line
from omega_core.io.atomic import move_files, writing_to
from omega_core.io.tables import read_text
from omega_core.network.model import checkpoint
from omega_core.network.model.catalogue import find
from omega_core.network.model.config import PRESETS, Config
from omega_core.network.model.omega import Omega
from omega_core.settings import DEFAULT_MODEL
from training.config import Recipe
from training.destination import claim
from training.hugging_face import require_recent_torch
from training.labelling import LABELS_FILE

MODEL_FILE, ADAPTER_FOLDER = "model.safetensors", "lora"
LICENCE_FILE, LICENCE_VERSION = "licence.json", 1


def starting_network(recipe: Recipe) -> Omega:
    """Under the licence of any model whose labels it will learn from, as well as its own."""
    network = _starting_weights(recipe)
    network.drop_point_heads()  # on a changed trunk they would give plausible nonsense
    for data in recipe.data if recipe.method == "supervised" else ():
        _inherit_from(Path(data.path).expanduser() / LABELS_FILE, network)
    return network


def _starting_weights(recipe: Recipe) -> Omega:
    if recipe.preset is None:
        return checkpoint.load(recipe.model or recipe.teacher or DEFAULT_MODEL)
    try:
        return Omega(Config.from_fields(vars(PRESETS[recipe.preset]) | recipe.sizes))
    except (KeyError, TypeError, ValueError) as error:
        raise OmegaError(f"bad preset or sizes ({first_line(error)}); the presets are {', '.join(PRESETS)}") from error


def reconfigured(network: Omega, config: Config) -> Omega:
    """The same weights under another layout or other metadata."""
    network.config = network.aggregator.config = config
    return network


def inherited_licence(student: Config, licence: str) -> Config:
    own = [] if student.licence == "unknown" else student.licence.split(" AND ")
    return replace(student, licence=" AND ".join(dict.fromkeys([*licence.split(" AND "), *own])))


def _inherit_from(record: Path, network: Omega) -> None:
    """Add the licence that a JSON file names, if the file is there."""
    if record.exists():
        try:
            reconfigured(network, inherited_licence(network.config, json.loads(read_text(record))["licence"]))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise OmegaError(f"{record} is damaged: it names no licence") from error


def choose_trainable(network: Omega, recipe: Recipe) -> Any:
    """Freeze what the recipe leaves alone. For LoRA, adds the adapters and returns peft's wrapper around `network`."""
    if recipe.train == "lora":
        require_recent_torch()
        from peft import LoraConfig, get_peft_model

        targets = ["qkv", "proj", "fc1", "fc2"]
        return get_peft_model(
            network, LoraConfig(r=recipe.lora_rank, lora_alpha=2 * recipe.lora_rank, target_modules=targets)
        )
    if recipe.train == "heads" or not recipe.encoder_share:
        network.encoder.requires_grad_(False)
    if recipe.train == "heads":
        network.aggregator.requires_grad_(False)
    return None


def save_result(network: Omega, lora: Any, recipe: Recipe) -> Path:
    """A checkpoint that loads anywhere. LoRA adapters are merged into it, and also saved by themselves."""
    if lora is not None:
        _save_adapters(lora, network.config.licence, recipe.out)
        network = copy.deepcopy(lora).merge_and_unload()
    checkpoint.save(network, recipe.out / MODEL_FILE, recipe.int8)
    return recipe.out / MODEL_FILE


def _save_adapters(lora: Any, licence: str, out: Path) -> None:
    with tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as name, writing_to(out / ADAPTER_FOLDER):
        scratch = Path(name)
        lora.save_pretrained(scratch, save_embedding_layers=False)
        (scratch / "README.md").unlink(missing_ok=True)  # peft's empty model card would replace a written one
        (scratch / LICENCE_FILE).write_text(json.dumps({"format_version": LICENCE_VERSION, "licence": licence}))
        move_files(scratch, out / ADAPTER_FOLDER)


def merge(model: str, adapter: Path, out: Path) -> None:
    """Apply saved LoRA adapters to the model that they were trained on."""
    require_recent_torch()
    from peft import PeftModel

    if not (adapter / "adapter_model.safetensors").exists():
        raise OmegaError(f"{adapter} holds no LoRA adapters")
    checkpoint.require_suffix(out)
    source = find(model)
    claim(out, "merge", source.path)
    network = checkpoint.load(source)
    network.drop_point_heads()
    try:
        merged = PeftModel.from_pretrained(network, adapter).merge_and_unload()
    except (RuntimeError, SafetensorError, ValueError) as error:
        raise OmegaError(f"the adapters in {adapter} are damaged, or do not fit {model}") from error
    _inherit_from(adapter / LICENCE_FILE, merged)
    checkpoint.save(merged, out, command="merge")
