"""Rates, age, memory and accuracy through the real node: `python benchmarks/live.py SEQUENCE [NAME:=VALUE ...]`.

The player and the subscriber share the machine with the node.
"""

import argparse
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from omega_core.io import messages
from omega_core.io.calibration import read_calibration
from omega_core.io.sources import open_footage
from omega_core.network.backends import machine
from omega_core.offline.evaluation import Truth
from omega_core.stamps import SECOND
from omega_ros.cameras import camera_info
from omega_ros.harness import CAMERA_FRAME, Harness
from omega_ros.headers import header
from omega_ros.images import image_message

TOPICS = ("pose", "depth/image", "registers", "pointcloud")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequence", type=Path)
    parser.add_argument("parameters", nargs="*", metavar="NAME:=VALUE")
    parser.add_argument("--rate", type=float, help="frames a second (default: the sequence's own)")
    parser.add_argument("--network-seconds", help="make the network take this long to answer, as on a Jetson")
    parser.add_argument("--registers-only", action="store_true", help="subscribe to no depth, as a policy would")
    args = parser.parse_intermixed_args()
    topics = ("pose", "registers") if args.registers_only else TOPICS
    frames = list(open_footage(args.sequence, read_calibration(args.sequence / "intrinsics.txt")).frames)
    rate = args.rate or round((len(frames) - 1) * SECOND / (frames[-1].stamp - frames[0].stamp))
    ages: dict[str, list[float]] = defaultdict(list)
    original, poses, status = {}, {}, []

    def receive(topic: str, message: Any) -> None:
        stamp = messages.stamp_of(message)
        ages[topic].append((harness.now() - stamp) / SECOND)
        if topic == "pose" and stamp in original:
            poses[original[stamp]] = messages.decode_pose(message.pose.position, message.pose.orientation)
        if topic == "status":
            status.append(message)

    def play() -> None:
        """As a driver does, from one buffer: a new one for each frame would cost a tenth of a core in page faults."""
        image = image_message(header(0, CAMERA_FRAME), frames[0].image)
        info, due = camera_info(image.header, frames[0].calibration), time.monotonic()
        for frame in frames:
            due += 1 / rate
            harness.spin(max(due - time.monotonic(), 0.001))
            np.frombuffer(image.data, np.uint8)[:] = frame.image.ravel()
            original[stamp := harness.now()] = frame.stamp
            image.header = info.header = header(stamp, CAMERA_FRAME)
            harness.infos.publish(info)
            harness.images.publish(image)

    with Harness() as harness:
        if args.network_seconds:
            harness.program = [sys.executable, str(Path(__file__).with_name("slow_network.py")), args.network_seconds]
        started = time.monotonic()
        node = harness.start([part for each in args.parameters for part in ("-p", each)])
        harness.listen(*topics, "status", callback=receive)
        harness.hold(frames[0], lambda: ages[topics[-1]])
        print(f"first {topics[-1]} {time.monotonic() - started:.1f} s after the start")
        harness.spin(0.5)
        ages.clear()
        status.clear()
        play()
        harness.spin(0.3)
        print(f"{status[-1].backend}; peak memory {machine.peak_memory(node.pid) / 1e6:.0f} MB")
    for topic in topics:
        median, p95 = 1e3 * np.percentile(ages[topic], [50, 95])
        hertz = len(ages[topic]) / len(frames) * rate
        print(f"{topic:12} {hertz:5.1f} Hz, age {median:4.0f} ms median, {p95:4.0f} ms at the 95th percentile")
    epochs, error = len({message.epoch for message in status}), Truth(args.sequence).error(poses)
    print(f"{len(poses)} of {len(frames)} frames placed in {epochs} epoch(s); trajectory error {error:.4f} m")


if __name__ == "__main__":
    main()
