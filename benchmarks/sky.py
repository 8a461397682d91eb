"""Sky with a depth in first frames, and depth lost indoors: `python benchmarks/sky.py DATA`.

DATA holds `sky/`, with `<name>.jpg` and a mask `<name>.sky.png`, and `sequences/`. Neither may be trained on.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from omega_core.frame import Frame
from omega_core.io.images import read_image
from omega_core.io.tables import read_listing
from omega_core.network import Network
from omega_core.reconstructor import Reconstructor
from omega_core.settings import Settings

INDOORS = ("tum_fr1_xyz", "tum_fr1_rpy", "tum_fr3_cabinet_sparse", "hololens_000", "euroc_mh05")


def first_frame(network: Network, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where an uncalibrated image gets a depth, and where the head sees sky."""
    result = Reconstructor(network=network).process(Frame(0, image))
    assert result.prediction is not None and result.prediction.sky is not None
    return np.isfinite(result.depth), result.prediction.sky


def street_scores(network: Network, folder: Path, grey: bool) -> Iterator[np.ndarray]:
    """For each image: pixels of sky, those with a depth, those that the head found; then the same for the rest."""
    for path in sorted(folder.glob("*.jpg")):
        image = read_image(path)
        image = np.dstack([cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)] * 3) if grey else image
        has_depth, found = first_frame(network, image)
        mask = cv2.imread(str(path.with_suffix(".sky.png")), cv2.IMREAD_GRAYSCALE)
        sky = cv2.resize(mask, found.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0
        yield np.array([[part.sum(), has_depth[part].sum(), found[part].sum()] for part in (sky, ~sky)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, default=40, help="from each indoor sequence")
    args, network = parser.parse_args(), Network(Settings())
    print("| Streets | Sky with a depth | In the worst image | The rest with a depth | Sky found | The rest taken |")
    for name in ("colour", "grey"):
        counts = np.array(list(street_scores(network, args.data / "sky", name == "grey")))
        sky, rest = counts.sum(0)[:, 1:] / counts.sum(0)[:, :1]
        worst = (counts[:, 0, 1] / counts[:, 0, 0].clip(1)).max()
        print(f"| {name} | {sky[0]:.1%} | {worst:.1%} | {rest[0]:.1%} | {sky[1]:.1%} | {rest[1]:.1%} |")
    print("\n| Indoors | Frames with any sky | Pixels taken | In the worst frame |")
    for name in INDOORS if args.frames else ():
        folder = args.data / "sequences" / name
        files = [path for _, path in read_listing(folder / "rgb.txt")]
        chosen = np.unique(np.linspace(0, len(files) - 1, args.frames).astype(int))
        taken = np.array([first_frame(network, read_image(files[index]))[1].mean() for index in chosen])
        print(f"| {name} | {np.count_nonzero(taken)} of {len(taken)} | {taken.mean():.2%} | {taken.max():.1%} |")


if __name__ == "__main__":
    main()
