"""Checkpoints and policies: safetensors files whose metadata names their format and holds their checksum."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from omega_core.errors import OmegaError, first_line
from omega_core.io.atomic import replacing
from omega_core.io.checksums import sha256

FORMAT_VERSION = 2
"""Version 1 has no checksum."""
BLANK = "0" * 64
"""What stands in the checksum's place while it is computed."""
MOST_HEADER_BYTES = 1 << 22


def write(path: Path, kind: str, metadata: dict[str, str], save: Callable[[Path, dict[str, str]], None]) -> None:
    """`save` writes the tensors, with the metadata that it is given."""
    own = {"format": f"omega-{kind}", "format_version": str(FORMAT_VERSION), "sha256": BLANK}
    with replacing(path) as scratch:
        save(scratch, metadata | own)
        sealed = _header(scratch).replace(_entry(BLANK), _entry(sha256(scratch)))
        with scratch.open("r+b") as file:
            file.write(sealed)
        scratch.chmod(0o644)  # safetensors would leave it readable by its owner alone


def read_metadata(path: Path, kind: str) -> tuple[dict[str, str], int]:
    """Of a file that matches its checksum, and how many tensors it has."""
    try:
        header = _header(path)
        with safe_open(path, "numpy") as file:
            metadata, count = file.metadata() or {}, len(file.keys())
    except (SafetensorError, OSError, ValueError, MemoryError) as error:
        raise OmegaError(f"{path} is missing, damaged or incomplete ({first_line(error)})") from error
    if metadata.get("format") != f"omega-{kind}":
        raise OmegaError(f"{path} is not an omega {kind}: its metadata does not say that it is")
    if (version := metadata.get("format_version")) not in ("1", str(FORMAT_VERSION)):
        raise OmegaError(
            f"{path} has {kind} format {version!r} and this release reads up to {FORMAT_VERSION}: upgrade omega_ros"
        )
    if version != "1" or "sha256" in metadata:
        stated = metadata.get("sha256", "")
        require_checksum(path, sha256(path, header.replace(_entry(stated.rjust(64)), _entry(BLANK))), stated)
    return metadata, count


def kind_of(path: Path) -> str:
    """What a file says that it is, unchecked; empty if it is none of ours."""
    try:
        return json.loads(_header(path)[8:])["__metadata__"]["format"].removeprefix("omega-")
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ""


def require_checksum(path: Path, found: str, stated: str) -> None:
    if found != stated:
        raise OmegaError(f"{path} is damaged: it does not match its checksum; fetch it again")


def read_config(metadata: dict[str, str], tensors: int, like: object) -> dict[str, Any]:
    """Fields of the types that `like` has, which ask for no more layers than there are tensors; else `ValueError`."""
    try:
        fields = dict(json.loads(metadata["config"]))
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError("it is not a JSON object") from error
    for name, value in fields.items():
        kind = type(vars(like).get(name))
        if type(value) is not (list if kind is tuple else kind):
            raise ValueError(f"{name!r} is unknown, or of the wrong type")
        if isinstance(value, int) and not 0 <= value <= (tensors if name.endswith(("blocks", "rounds")) else 1 << 20):
            raise ValueError(f"{name} cannot be {value}")
    return fields


def _header(path: Path) -> bytes:
    """The file's bytes up to its first tensor."""
    with path.open("rb") as file:
        start = file.read(8)
        if (length := int.from_bytes(start, "little")) > MOST_HEADER_BYTES:
            raise ValueError("its header is too long")
        return start + file.read(length)


def _entry(checksum: str) -> bytes:
    return f'"sha256":"{checksum}"'.encode()
