"""Time and memory of `omega reconstruct` as the input grows: `python benchmarks/scaling.py TUM_FOLDER`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

from omega_core.io.images import read_image
from omega_core.io.tables import read_listing


def measure(name: str, files: list[Path], folder: Path, *options: str) -> None:
    (folder / "rgb.txt").write_text("".join(f"{index / 30:.6f} {path}\n" for index, path in enumerate(files)))
    command = [sys.executable, "-m", "omega_core", "reconstruct", str(folder), "--out", str(folder / "out"), *options]
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    said, usage = process.stdout.read().partition(" in ")[0], os.wait4(process.pid, 0)[2]
    print(f"{name}: {said}, {time.monotonic() - start:.0f} s, {usage.ru_maxrss / 1e3:.0f} MB", flush=True)


if __name__ == "__main__":
    source = Path(sys.argv[1]).resolve()
    files = [path for _, path in read_listing(source / "rgb.txt")]
    camera = ("--camera", str(source / "intrinsics.txt"))
    with tempfile.TemporaryDirectory() as name:
        folder, enlarged = Path(name), [Path(name) / f"{index}.jpg" for index in range(150)]
        measure("as it is", files, folder, *camera)
        measure("ten times as long", 5 * (files + files[::-1]), folder, *camera)
        for path, large in zip(files, enlarged, strict=False):
            cv2.imwrite(str(large), cv2.resize(read_image(path)[..., ::-1], None, fx=6, fy=6))
        measure("the start", files[: len(enlarged)], folder, *camera)
        measure("the start, with 36 times the pixels", enlarged, folder, *camera)
