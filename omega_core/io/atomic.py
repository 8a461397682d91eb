"""Writing a file so that a kill leaves the old one whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path`, a file or a folder, once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        scratch = Path(folder) / path.name
        yield scratch
        if scratch.is_file():
            with scratch.open("rb") as file:
                os.fsync(file.fileno())
        elif path.is_dir():
            path.rename(Path(folder) / f"old-{path.name}")
        scratch.replace(path)
