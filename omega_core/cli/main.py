"""Dispatching to a subcommand, and turning faults into one line and a non-zero exit."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from tqdm import tqdm

from omega_core.cli import stopping
from omega_core.errors import OmegaError, full_disk, tells_of_full_disk

COMMANDS = {
    "demo": ("omega_ros.demo", "play a short clip to the real node, and leave a report"),
    "node": ("omega_ros.main", "run the ROS 2 node"),
    "reconstruct": ("omega_core.cli.reconstruct", "reconstruct a video, a folder of images or a bag"),
    "registers": ("omega_core.cli.registers", "extract registers alone, from footage or a LeRobot dataset"),
    "evaluate": ("omega_core.cli.evaluate", "score a sequence against its ground truth"),
    "bench": ("omega_core.cli.bench", "time the network beside the plain whole-window pass"),
    "build-engine": ("omega_core.cli.build_engine", "build, check and cache engines for this machine"),
    "doctor": ("omega_core.cli.doctor", "say what this machine can run, and what to install"),
    "train": ("training.cli", "fine-tune, distil, or train an adapter"),
    "label": ("training.labelling.cli", "turn raw video into training labels"),
    "search": ("training.adapters.text.search", "find the moment in a recording that matches a phrase"),
}
"""Only the chosen module is imported, so each command needs only its own libraries."""
ROS = "ROS 2: source a workspace in which omega_ros is built, or install the `ros` extra"
NEEDS = {
    "omega_ros": ROS,
    "training": "the `train` extra: pip install '.[train]'",
    "pyarrow": "the `lerobot` extra for a dataset: pip install 'pyarrow<26'",
}


class AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's matrices here are small
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")  # PyTorch's threads would spin for long enough to jam a busy CPU
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser("omega", description="Pose, depth, point clouds and scene tokens from one camera.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {name: commands.add_parser(name, help=about, description=about) for name, (_, about) in COMMANDS.items()}
    if not argv or argv[0] not in COMMANDS:
        parser.parse_args(argv)
    module_name = COMMANDS[argv[0]][0]
    log = logging.getLogger("omega")
    log.handlers, log.propagate = [AboveProgressBars()], False
    log.setLevel(logging.INFO)
    try:
        with stopping.watching():
            module = import_module(module_name)
            module.add_arguments(parsers[argv[0]])
            stopping.take_back()
            own = argv.index("--ros-args") if argv[0] == "node" and "--ros-args" in argv else len(argv)
            return module.run(parser.parse_args(argv[:own], argparse.Namespace(ros_args=argv[own:]))) or 0
    except ModuleNotFoundError as error:
        needs = NEEDS.get(error.name or "") or NEEDS.get(module_name.partition(".")[0], "it: run `omega doctor`")
        message = f"{error}; `omega {argv[0]}` needs {needs}"
    except stopping.Stopped as stop:
        return 128 + stop.number
    except Exception as error:
        message = str(error)
        if tells_of_full_disk(error) and "disk is full" not in message:
            message = str(full_disk(getattr(error, "filename", None) or f"what `omega {argv[0]}` writes"))
        elif not isinstance(error, OmegaError | OSError):
            raise
    print(f"omega: {message}", file=sys.stderr)
    return 1
