"""`omega build-engine`."""

import argparse
import re

from omega_core.cli import options
from omega_core.errors import OmegaError
from omega_core.geometry.rectify import Rectifier
from omega_core.network.backend import Plan
from omega_core.network.backends import cache, choice
from omega_core.network.backends.engines import EngineBuilder
from omega_core.network.model.catalogue import find


def size(text: str) -> tuple[int, int]:
    if found := re.fullmatch(r"(\d+)[xX](\d+)", text):
        return int(found[1]), int(found[2])
    raise argparse.ArgumentTypeError(f"expected WIDTHxHEIGHT, not '{text}'")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--size", type=size, default=(640, 480), metavar="WxH", help="of the camera (default: 640x480)")
    parser.add_argument("--input-size", type=size, metavar="WxH", help="of the network's own input, instead")
    options.add_camera(parser)
    options.add_settings(parser, options.NETWORK)


def run(args: argparse.Namespace) -> None:
    settings = options.settings(args)
    source, compiler = find(settings.model), choice.compiler(settings)
    if compiler is None:
        raise OmegaError("PyTorch needs no engine, and nothing else is chosen or can be used: run `omega doctor`")
    width, height = args.input_size or Rectifier(args.size, options.calibration(args), source.config).network_size
    patch = source.config.patch
    if width % patch or height % patch or not 0 < width * height <= 4 * source.config.resolution**2:
        raise OmegaError(
            f"--input-size must be multiples of {patch}, near the model's resolution of {source.config.resolution}"
        )
    plan = Plan(source.config, width, height, settings.window)
    backend = EngineBuilder(source, plan, compiler, may_build=True).open(settings.precision == "float32")
    print(f"{backend.name} matches PyTorch at {width}x{height} and is cached in {cache.root()}")
