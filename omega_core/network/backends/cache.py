"""Folders of built files, kept between runs. One that has lost or changed a byte is as good as absent."""

import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from omega_core.io.atomic import replacing

LAYOUT_VERSION = 3
"""Raise this when the stages' inputs, outputs or meaning change, or how engines are made of them."""


def root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "omega_ros"
    return Path(os.environ.get("OMEGA_CACHE") or default)


class Entry:
    def __init__(self, label: str, *key: object) -> None:
        self.folder = root() / f"{label}-{hashlib.sha256(repr((LAYOUT_VERSION, *key)).encode()).hexdigest()[:20]}"
        self.manifest = self.folder / "manifest.json"

    def is_whole(self) -> bool:
        return self.manifest.exists() and self.manifest.read_text() == self._listing()

    def ensure(self, build: Callable[[Path], object]) -> Path:
        """Build the folder unless it is whole. The manifest comes last, so a kill leaves nothing that counts."""
        root().mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.folder}.lock"):
            if not self.is_whole():
                self.discard()
                self.folder.mkdir()
                build(self.folder)
                listing = self._listing()
                with replacing(self.manifest) as scratch:
                    scratch.write_text(listing)
        return self.folder

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _listing(self) -> str:
        files = sorted(path for path in self.folder.iterdir() if path != self.manifest)
        return json.dumps({"key": self.folder.name, "crc32": {path.name: _checksum(path) for path in files}})


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
    return checksum
