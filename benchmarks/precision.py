"""An engine's depth and registers beside PyTorch's float32: `python benchmarks/precision.py SEQUENCE...`."""

import argparse
from pathlib import Path

import numpy as np

from omega_core.geometry.rectify import Rectifier
from omega_core.io.images import read_image
from omega_core.network import Network
from omega_core.network.backends.check import difference
from omega_core.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", type=Path, nargs="+", help="in the TUM layout")
    parser.add_argument("--windows", type=int, default=5, help="of two frames, from each")
    parser.add_argument("--backend", default="onnxruntime")
    args = parser.parse_args()
    fast, exact = (
        Network(Settings(backend=args.backend)),
        Network(Settings(backend="torch", device="cpu", precision="float32")),
    )
    print("| Sequence | Depth | In the worst frame | Registers | In the worst frame | Backend |")
    for folder in args.sequences:
        files, errors = sorted((folder / "rgb").iterdir()), []
        for index in np.linspace(0, len(files) - 2, args.windows).astype(int):
            pair = [read_image(path) for path in files[index : index + 2]]
            rectifier = Rectifier(pair[0].shape[1::-1], None, fast.config)
            images = [rectifier.for_network(rectifier.rectify(image)) for image in pair]
            got, want = (network.predict_images(images, depth=True) for network in (fast, exact))
            errors.append((np.abs(got.depth / want.depth - 1).mean(), difference(got.tokens[1:], want.tokens[1:])))
        cells = (f"{np.mean(column):.2%} | {np.max(column):.2%}" for column in zip(*errors, strict=True))
        print(f"| {folder.name} | {' | '.join(cells)} | {fast.backend_name} |")


if __name__ == "__main__":
    main()
