"""The options that name what a camera has beside it: odometry, an IMU and depth hints."""

import argparse
import bisect
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from omega_core.cli import options
from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.geometry.floor import Floor
from omega_core.geometry.imu import ImuBuffer
from omega_core.geometry.pose_buffer import PoseBuffer
from omega_core.io import imu, messages, tables
from omega_core.io.images import read_depth
from omega_core.io.kinematics import Kinematics
from omega_core.io.sources import is_bag
from omega_core.reconstructor import Reconstructor

if TYPE_CHECKING:
    from omega_core.io.bags import Bag

log = logging.getLogger("omega")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    motion = parser.add_mutually_exclusive_group()
    motion.add_argument("--odometry", type=Path, metavar="FILE", help="the camera's poses in metres, in TUM format")
    motion.add_argument("--odom-topic", metavar="TOPIC", help="take metres from this Odometry topic of the bag")
    motion.add_argument("--odom-frame", metavar="FRAME", help="take metres from the bag's /tf, against this frame")
    add_imu(parser).add_argument(
        "--imu-topic", metavar="TOPIC", help="take metres and up from this Imu topic of the bag"
    )
    parser.add_argument("--depth-hint", type=Path, metavar="FILE", help="a TUM list of metric depth images")


def add_imu(parser: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    parser.add_argument("--imu-from-camera", type=Path, metavar="FILE", help="the IMU's mount: a 4x4 matrix, in metres")
    samples = parser.add_mutually_exclusive_group()
    samples.add_argument("--imu", type=Path, metavar="FILE", help="an IMU's samples, in EuRoC's columns")
    return samples


def imu_from_file(args: argparse.Namespace) -> ImuBuffer:
    """Empty without `--imu`."""
    if args.imu is None and args.imu_from_camera:
        raise OmegaError("--imu-from-camera needs the IMU's samples too")
    if args.imu is None:
        return ImuBuffer()
    if (mount := _mount(args)) is None:
        raise OmegaError(
            "--imu needs its mount: give --imu-from-camera, or a --camera file that has it, as Kalibr's do"
        )
    return ImuBuffer.of(*imu.read_imu(args.imu), mount)


class Sensors:
    """Reads them at once, so that a bad file is refused before any work."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._floors: list[tuple[int, Floor | None]] = []
        self._odometry = PoseBuffer.of(*tables.read_trajectory(args.odometry)) if args.odometry else PoseBuffer(None)
        self._imu = ImuBuffer() if args.imu_topic else imu_from_file(args)
        named = {"--odom-topic": args.odom_topic, "--odom-frame": args.odom_frame, "--imu-topic": args.imu_topic}
        if option := next((option for option, value in named.items() if value), None):
            self._read_bag(options.bag(args.input, option), args)
        self._hints = tables.read_listing(args.depth_hint) if args.depth_hint else []
        if args.depth_hint and not self._hints:
            raise OmegaError(f"{args.depth_hint} lists no images")
        self.files: list[Path] = list(filter(None, (args.odometry, args.imu, args.imu_from_camera, args.depth_hint)))
        self.give_metres = bool(self.files or option or args.camera_height)
        if not self.give_metres and is_bag(args.input):
            _offer(options.bag(args.input, "metres"))

    def feeding(self, reconstructor: Reconstructor, frames: Iterable[Frame]) -> Iterator[Frame]:
        """The same frames, each once the reconstructor has what was measured around it."""
        reconstructor.odometry, reconstructor.imu, given = self._odometry, self._imu, -1
        for frame in frames:
            after = bisect.bisect(self._hints, frame.stamp, key=lambda hint: hint[0])
            for index in range(max(after - 1, given + 1), min(after + 1, len(self._hints))):
                reconstructor.add_depth_hint(self._hints[index][0], read_depth(self._hints[index][1]))
                given = index
            newest = max(bisect.bisect(self._floors, frame.stamp, key=lambda floor: floor[0]) - 1, 0)
            yield replace(frame, floor=self._floors[newest][1]) if self._floors else frame

    def _read_bag(self, bag: "Bag", args: argparse.Namespace) -> None:
        """As the node would take its topics."""
        kinematics, camera = Kinematics(self._odometry, args.odom_frame or ""), bag.camera_frame(args.topic)
        for message in bag.messages("/tf_static", messages.TF_TYPE) if "/tf_static" in bag.topics else ():
            for edge in message.transforms:
                kinematics.add_edge(edge)
        if args.odom_topic or args.odom_frame:
            topic, kind = (args.odom_topic, messages.ODOMETRY_TYPE) if args.odom_topic else ("/tf", messages.TF_TYPE)
            for message in bag.messages(topic, kind):
                (kinematics.add_odometry if args.odom_topic else kinematics.add_moving)(message, camera)
                if newest := kinematics.log.newest():
                    self._floors.append((newest[0], kinematics.floor(camera)))
            if not self._floors:
                raise OmegaError(f"nothing on {topic} in {bag.path} moves the images' frame '{camera}'")
        if args.imu_topic:
            if not (samples := list(bag.messages(args.imu_topic, imu.IMU_TYPE))):
                raise OmegaError(f"{args.imu_topic} in {bag.path} has no messages")
            mount = _mount(args)
            mount = kinematics.imu_from_camera(samples[0], camera) if mount is None else mount
            self._imu = ImuBuffer(mount, len(samples))
            for message in samples:
                self._imu.add(messages.stamp_of(message), *imu.decode_imu(message))
        if kinematics.optical(camera) != camera:
            log.info("by /tf_static, '%s' has x forward, so the camera is taken to look along its x", camera)


def _offer(bag: "Bag") -> None:
    kinds = {"--odom-topic": messages.ODOMETRY_TYPE, "--imu-topic": imu.IMU_TYPE}
    if offers := [f"{option} {topic}" for option, kind in kinds.items() for topic in bag.topics_of(kind)]:
        log.info("for metres, add %s", " or ".join(offers))


def _mount(args: argparse.Namespace) -> np.ndarray | None:
    return imu.read_mount(args.imu_from_camera) if args.imu_from_camera else options.imu_from_camera(args)
