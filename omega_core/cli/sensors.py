"""The options that name what a camera has beside it: odometry and depth hints."""

import argparse
import bisect
from collections.abc import Iterable, Iterator
from pathlib import Path

from omega_core.cli import options
from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.geometry.pose_buffer import PoseBuffer
from omega_core.io import tables
from omega_core.io.images import read_depth
from omega_core.reconstructor import Reconstructor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    motion = parser.add_mutually_exclusive_group()
    motion.add_argument("--odometry", type=Path, metavar="FILE", help="the camera's poses in metres, in TUM format")
    motion.add_argument("--odom-topic", metavar="TOPIC", help="take metres from this Odometry topic of the bag")
    motion.add_argument("--odom-frame", metavar="FRAME", help="take metres from the bag's /tf, against this frame")
    parser.add_argument("--depth-hint", type=Path, metavar="FILE", help="a TUM list of metric depth images")


class Sensors:
    """Reads them at once, so that a bad file is refused before any work."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._odometry = _odometry(args)
        self._hints = tables.read_listing(args.depth_hint) if args.depth_hint else []
        if args.depth_hint and not self._hints:
            raise OmegaError(f"{args.depth_hint} lists no images")
        self.files: list[Path] = [path for path in (args.odometry, args.depth_hint) if path]

    def feeding(self, reconstructor: Reconstructor, frames: Iterable[Frame]) -> Iterator[Frame]:
        """The same frames, each once the reconstructor has what was measured around it."""
        reconstructor.odometry, given = self._odometry, -1
        for frame in frames:
            after = bisect.bisect(self._hints, frame.stamp, key=lambda hint: hint[0])
            for index in range(max(after - 1, given + 1), min(after + 1, len(self._hints))):
                reconstructor.add_depth_hint(self._hints[index][0], read_depth(self._hints[index][1]))
                given = index
            yield frame


def _odometry(args: argparse.Namespace) -> PoseBuffer:
    if args.odom_topic or args.odom_frame:
        bag = options.bag(args.input, "--odom-topic" if args.odom_topic else "--odom-frame")
        return bag.camera_motion(args.topic, args.odom_topic, args.odom_frame)
    return PoseBuffer.of(*tables.read_trajectory(args.odometry)) if args.odometry else PoseBuffer()
