"""Finding a model by name, path or repository, and reading what it is without loading its weights."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safetensors import SafetensorError, safe_open

from omega_core.errors import OmegaError, first_line
from omega_core.io import tensor_files
from omega_core.io.checksums import sha256
from omega_core.network.model.config import Config
from omega_core.settings import DEFAULT_MODEL

BUNDLED = Path(__file__).parents[2] / "weights" / "omega-small.safetensors"
BUNDLED_SHA256 = "caf8092e3956fc62a9fc14e3b6250a91fdeef0377e9dd194203f0275784bdb17"
"""The file is of format 1, which holds no checksum of its own."""
RELEASES = {
    "vggt-omega-1b-512": ("facebook/VGGT-Omega", "vggt_omega_1b_512.pt"),
    "vggt-omega-1b-416": ("facebook/VGGT-Omega", "vggt_omega_1b_416_reproduce.pt"),
    "vggt-omega-1b-256-text": ("facebook/VGGT-Omega", "vggt_omega_1b_256_text.pt"),
    "vggt-1b": ("facebook/VGGT-1B", "model.safetensors"),
    "vggt-1b-commercial": ("facebook/VGGT-1B-Commercial", "vggt_1B_commercial.pt"),
}
"""Meta's checkpoints, with the repository and the file of each."""
RELEASED_TENSOR = "aggregator.camera_token"
"""Every file of Meta's has it, and none of ours."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    config: Config

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the file."""
        return sha256(self.path)


def find(model: str | Path = DEFAULT_MODEL) -> Checkpoint:
    """`model` is a known name, a file, or a Hugging Face repository that holds `model.safetensors`."""
    path = _locate(str(model))
    if not is_released(path):
        source = Checkpoint(path, _read_config(path))
        if path.resolve() == BUNDLED.resolve():
            tensor_files.require_checksum(path, source.digest, BUNDLED_SHA256)
        return source
    from omega_core.network.model import checkpoint, official

    released = checkpoint.read_released(path)
    try:
        if official.is_original(released):
            commercial = path.name == RELEASES["vggt-1b-commercial"][1]
            return Checkpoint(path, official.configure_original(released, commercial))
        return Checkpoint(path, official.configure(released, _resolution(path)))
    except (LookupError, TypeError, ValueError) as error:
        raise OmegaError(f"{path} is not a VGGT or VGGT-Ω checkpoint ({first_line(error)})") from error


def is_released(path: Path) -> bool:
    """Whether a file is to be read as one of Meta's, and not as one of ours."""
    if path.suffix != ".safetensors":
        return True
    with suppress(SafetensorError, OSError, ValueError, MemoryError), safe_open(path, "numpy") as file:
        return RELEASED_TENSOR in file.keys()  # noqa: SIM118
    return False


def _resolution(path: Path) -> int:
    if found := re.search(r"(?<!\d)(256|416|512)(?!\d)", path.stem):
        return int(found[1])
    raise OmegaError(f"{path} does not record its resolution: give it its released name, such as vggt_omega_1b_512.pt")


def _locate(model: str) -> Path:
    path = Path(model).expanduser()
    if model == DEFAULT_MODEL:
        return BUNDLED
    if model in RELEASES:
        return _download(*RELEASES[model])
    if path.is_file():
        return path.absolute()
    is_local = path.suffix in (".pt", ".pth", ".safetensors") or path.parent.is_dir()
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model) and not is_local:
        return _download(model, "model.safetensors")
    names = ", ".join([DEFAULT_MODEL, *RELEASES])
    raise OmegaError(f"model '{model}' is not a file, a Hugging Face repository (owner/name) or one of {names}")


def _download(repository: str, name: str) -> Path:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, name))
    except errors.GatedRepoError as error:
        raise OmegaError(
            f"{repository} is gated: ask for access at https://huggingface.co/{repository}, then run `hf auth login`"
        ) from error
    except (OSError, errors.EntryNotFoundError) as error:
        raise OmegaError(
            f"could not download {name} from {repository}: check the network, the name and your access "
            f"(`hf auth login`), or give the path of a copy ({first_line(error)})"
        ) from error


def _read_config(path: Path) -> Config:
    metadata, tensors = tensor_files.read_metadata(path, "checkpoint")
    try:
        return Config.from_fields(tensor_files.read_config(metadata, tensors, Config()))
    except (TypeError, ValueError) as error:
        raise OmegaError(f"{path} has a bad configuration: {error}") from error
