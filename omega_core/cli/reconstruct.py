"""`omega reconstruct`."""

import argparse
import logging
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from tqdm import tqdm

from omega_core.cli import options, sensors, stopping
from omega_core.errors import OmegaError, first_line
from omega_core.io import actions
from omega_core.io.sources import open_footage
from omega_core.offline import accounts
from omega_core.offline.outputs import KINDS, OutputFolder
from omega_core.offline.photos import run as photos
from omega_core.offline.run import Run
from omega_core.reconstructor import Reconstructor

log = logging.getLogger("omega")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_input(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--save", default="", metavar="KIND,...", help=f"also write any of {', '.join(KINDS)}")
    options.add_camera(parser)
    sensors.add_arguments(parser)
    parser.add_argument(
        "--actions",
        metavar="TOPIC",
        help="make an episode for a policy from this topic of the bag; implies --save registers --window-rule stamps",
    )
    options.add_settings(parser, options.NETWORK | options.PIPELINE)


def run(args: argparse.Namespace) -> None:
    began, settings, save = time.monotonic(), options.settings(args), _kinds(args.save)
    if "colmap" in save and (args.input.is_fifo() or args.input.is_char_device()):
        raise OmegaError(f"--save colmap reads its input twice, which {args.input} does not allow: save it to a file")
    footage = open_footage(args.input, calibration := options.calibration(args), args.topic)
    taught = ""
    if args.actions:
        taught = actions.table(options.bag(args.input, "--actions").stamped(args.actions, *actions.TYPES), args.actions)
        settings, save = replace(settings, window_rule="stamps"), save | {"registers"}
    beside = sensors.Sensors(args)
    if "grid" in save and not beside.give_metres:
        raise OmegaError("--save grid needs metres: give odometry, an IMU, a depth hint or --camera-height")
    if beside.files and not footage.stamped:
        footage.tally.warn("A folder's images are stamped 0, 0.1 s and so on: list their real times in rgb.txt.")
    inputs = [Path(path) for path in (args.input, *beside.files, args.mask) if path]
    with OutputFolder(args.out, save, taught, inputs) as outputs:
        reconstructor = Reconstructor(settings)
        as_set = not (beside.files or "registers" in save) and photos.is_a_set(footage)
        playback, fault = Run(reconstructor), None
        outputs.begin(playback, dict(footage.files), lambda: open_footage(args.input, calibration, args.topic).frames)
        try:
            with closing(options.progress(footage)) as frames:
                every = bool(save & {"depth", "registers"})
                fed = beside.feeding(reconstructor, stopping.between(frames))
                results = photos.play_set(playback, footage, calibration, _shown) if as_set else None
                for result in results or playback.play(fed, lambda _: every, depth="depth" in save):
                    outputs.add(result)
        except (OmegaError, stopping.Stopped) as error:  # what has been done so far is still written
            fault = error
        if not playback.entries:
            raise fault or OmegaError(f"{args.input} has no readable frames")
        account = accounts.fates(playback, footage.tally, stopped=fault is not None)
        warnings = [f"The run stopped early: {first_line(fault)}."] if fault else []
        warnings += [*accounts.warnings(playback, account, outputs.files if as_set else {}), *footage.tally.warnings]
        log.info("adjusting and saving")
        summary, folder = outputs.finish(
            args.input.resolve().name, time.monotonic() - began, warnings, account, complete=fault is None
        )
    for warning in (*accounts.common_reasons(playback), *warnings):
        if warning not in footage.tally.warnings:  # those were said at the time
            log.warning(warning)
    if folder != args.out:
        log.warning("What was already in %s is untouched.", args.out)
    unit = f"metres from {summary['scale_source']}" if summary["scale_source"] else "an arbitrary unit"
    fates = ", ".join(f"{count} {accounts.LEFT_OUT.get(fate, fate)}" for fate, count in account.items() if count)
    total = sum(account.values())
    print(f"placed {summary['placed']} of {total} frames in {unit} ({fates}): see {folder / 'report.html'}")
    if fault or not summary["placed"]:
        raise fault or OmegaError(f"no frame could be placed: {playback.entries[-1].estimate.reason}")


def _shown(files: photos.Files) -> Iterator[tuple[int, Path]]:
    yield from tqdm(files, unit="photo", mininterval=0.5)
    log.info("matching and placing the photographs")


def _kinds(text: str) -> set[str]:
    kinds = set(text.replace(",", " ").split())
    if unknown := kinds - set(KINDS):
        raise OmegaError(f"--save takes {', '.join(KINDS)}, not {', '.join(sorted(unknown))}")
    try:
        if "mesh" in kinds:
            import_module("open3d")
    except ImportError as error:
        raise OmegaError(f"--save mesh needs Open3D: pip install open3d ({first_line(error)})") from error
    return kinds
