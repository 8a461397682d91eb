"""`omega registers`."""

import argparse
import logging
from contextlib import closing
from pathlib import Path

import numpy as np
from tqdm import tqdm

from omega_core.cli import options, stopping
from omega_core.errors import OmegaError
from omega_core.extractor import RegisterExtractor
from omega_core.io import actions, registers
from omega_core.io.owned import OwnedFolder
from omega_core.io.sources import open_footage
from omega_core.lerobot.feature import DEFAULT_NAME, Feature

log = logging.getLogger("omega")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_input(parser, ", or a LeRobot v3 dataset")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="an episode, or the new dataset")
    options.add_camera(parser)
    bag = parser.add_argument_group("for a bag")
    bag.add_argument("--actions", metavar="TOPIC", help="what a policy is to do")
    bag.add_argument("--state", metavar="TOPIC", help="what it may know of the robot")
    dataset = parser.add_argument_group("for a LeRobot dataset")
    dataset.add_argument("--cameras", default="", metavar="NAME,...", help="which of its cameras (default: all)")
    dataset.add_argument("--feature", default=DEFAULT_NAME, help=f"the registers' name (default: {DEFAULT_NAME})")
    options.add_settings(parser, options.NETWORK | {"window_period": "seconds between the window's frames"})


def run(args: argparse.Namespace) -> None:
    is_dataset = (args.input / "meta/info.json").exists()
    for name in ("actions", "state", "topic") if is_dataset else ("cameras",):
        if getattr(args, name):
            raise OmegaError(f"--{name} is {'not' if is_dataset else 'only'} for a LeRobot dataset")
    (_from_dataset if is_dataset else _from_footage)(args)


def _from_footage(args: argparse.Namespace) -> None:
    footage, tables = open_footage(args.input, options.calibration(args), args.topic), {}
    for option, topic, name, kinds in (
        ("--actions", args.actions, actions.FILE_NAME, actions.TYPES),
        ("--state", args.state, actions.STATE_FILE_NAME, actions.STATE_TYPES),
    ):
        if topic:
            tables[name] = actions.table(options.bag(args.input, option).stamped(topic, *kinds), topic)
    if (args.out / "report.html").exists():
        raise OmegaError(f"{args.out} holds a reconstruction, which this would replace: choose another --out")
    with OwnedFolder(args.out, [registers.FILE_NAME, *tables], inputs=[args.input]) as out:
        extractor, complete, fault = RegisterExtractor(options.settings(args)), [], None
        with (out.scratch / registers.FILE_NAME).open("wb") as file, closing(options.progress(footage)) as frames:
            writer, fingerprint = registers.RegisterWriter(file, extractor.settings), extractor.network.fingerprint
            try:
                for seen in extractor.play(stopping.between(frames), footage.tally):
                    stamps = [view.stamp for view in seen.window.views]
                    writer.add(seen.tokens, stamps, seen.window.complete, extractor.epoch, fingerprint)
                    complete.append(seen.window.complete)
            except (OmegaError, stopping.Stopped) as error:  # what has been done so far is still written
                fault = error
        if not complete:
            raise fault or OmegaError(f"{args.input} has no readable frames")
        for name, text in tables.items():
            (out.scratch / name).write_text(text)
        folder = out.commit(complete=fault is None)
    counts = f"{len(complete)} frames, {sum(complete)} with a complete window, {footage.tally.unreadable} left out"
    print(f"{counts}: {folder / registers.FILE_NAME}")
    if fault:
        raise fault


def _from_dataset(args: argparse.Namespace) -> None:
    from omega_core.lerobot.copy import Copy
    from omega_core.lerobot.dataset import Dataset

    dataset, lens = Dataset(args.input), options.calibration(args)
    cameras = dataset.cameras(args.cameras.replace(",", " ").split())
    if lens and len(cameras) > 1:
        raise OmegaError(f"a calibration is for one camera: choose it with --cameras, among {', '.join(cameras)}")
    extractor = RegisterExtractor(settings := options.settings(args))
    model = str(Path(settings.model).resolve()) if Path(settings.model).is_file() else settings.model
    rule = settings.window, settings.window_period, extractor.network.fingerprint
    copy = Copy(dataset, feature := Feature(args.feature, cameras, dataset.fps, lens, model, *rule), args.out)
    pending, total = copy.pending(), len(cameras) * len(dataset.episodes)
    try:
        with tqdm(total=sum(dataset.episodes[episode]["length"] for _, episode in pending), unit="frame") as bar:
            for camera, episode in pending:
                extractor.reset()
                rows = []
                for step, image in dataset.images(episode, camera):
                    rows.append(extractor.process(feature.frame(step, image)).tokens[1:].copy())
                    bar.update()
                copy.keep(camera, episode, np.array(rows))
        copy.finish()
    except stopping.Stopped:
        log.warning("%d of %d are kept: run the same command again to go on", total - len(copy.pending()), total)
        raise
    print(f"{feature.name} holds the registers of {', '.join(cameras)} in {len(dataset.episodes)} episodes: {args.out}")
