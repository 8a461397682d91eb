"""Time and memory of the offline commands, start-up included: `python benchmarks/commands.py TUM_FOLDER`.

Each runs on the first second of the footage, on that second with 36 times the pixels, and on all of it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

from omega_core.io.images import read_image
from omega_core.io.tables import read_listing

RATE, ZOOM = 30, 6
API = """
import sys
from omega_core import Reconstructor, open_footage, read_calibration
reconstructor = Reconstructor()
for frame in open_footage(sys.argv[1], read_calibration(sys.argv[2])).frames:
    reconstructor.process(frame).cloud
"""


def commands(folder: Path, camera: Path, head: Path | None) -> dict[str, list[object]]:
    omega = ["-m", "omega_core"]
    found = {
        name: [*omega, name, folder, "--camera", camera, "--out", folder.with_name(f"{folder.name} {name}")]
        for name in ("reconstruct", "registers")
    }
    search = [*omega, "search", folder, "a desk with a screen", "--model", head]
    return (
        found | {"python": ["-c", API, folder, camera]} | ({"search": search, "search again": search} if head else {})
    )


def measure(arguments: list[object]) -> str:
    start = time.monotonic()
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=said, stderr=said)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            said.seek(0)
            raise SystemExit(said.read())
    return f"{time.monotonic() - start:.1f} | {usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss * 1.024e-3:.0f}"


def enlarged(path: Path, folder: Path) -> Path:
    cv2.imwrite(
        str(large := folder / f"{path.stem}.jpg"), cv2.resize(read_image(path)[..., ::-1], None, None, ZOOM, ZOOM)
    )
    return large


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequence", type=Path)
    parser.add_argument("--head", type=Path, help="from `omega train text`, to time `omega search` too")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="of reconstruct, registers, python and search")
    parser.add_argument("--inputs", nargs="+", choices=["small", "sharp", "large"], default=["small", "sharp", "large"])
    parser.add_argument("--passes", type=int, default=1, help="back and forth over the large input")
    args = parser.parse_args()
    sequence = args.sequence.resolve()
    files = [path for _, path in read_listing(sequence / "rgb.txt")]
    print("| Command | Input | Frames | Seconds | Of CPU | Peak MB |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for size in args.inputs:
            (folder := Path(scratch, size)).mkdir()
            long = [path for index in range(args.passes) for path in files[:: (-1) ** index]]
            shown = long if size == "large" else [enlarged(p, folder) if size == "sharp" else p for p in files[:RATE]]
            (folder / "rgb.txt").write_text("".join(f"{index / RATE:.6f} {path}\n" for index, path in enumerate(shown)))
            for name, arguments in commands(folder, sequence / "intrinsics.txt", args.head).items():
                if not args.only or name.split()[0] in args.only:
                    print(f"| {name} | {size} | {len(shown)} | {measure(arguments)} |", flush=True)


if __name__ == "__main__":
    main()
