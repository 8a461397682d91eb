"""`omega label`."""

import argparse
from contextlib import closing
from pathlib import Path

from omega_core.cli import options
from omega_core.errors import OmegaError
from omega_core.io.sources import open_footage
from omega_core.reconstructor import Reconstructor
from training.labelling.label import label


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_input(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    options.add_camera(parser)
    options.add_settings(parser, options.NETWORK | {"mask": options.PIPELINE["mask"]})


def run(args: argparse.Namespace) -> None:
    if args.out.exists() and any(args.out.iterdir()):
        raise OmegaError(f"{args.out} is not empty: choose a new --out")
    footage = open_footage(args.input, options.calibration(args), args.topic)
    with closing(options.progress(footage)) as frames:
        summary = label(frames, Reconstructor(options.settings(args)), args.out)
    print(f"model-labelled {summary['keyframes']} keyframes and {summary['depth_kept']:.0%} of their depth: {args.out}")
