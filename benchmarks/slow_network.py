"""Trajectory errors when the network takes a second to answer, as on a Jetson: `python -m benchmarks.slow_network`.

It keeps the live schedule, but by the frames' stamps, so that the result does not depend on this machine's speed.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.accuracy.__main__ import SEQUENCES
from omega_core import Reconstructor, Settings, State, open_footage, read_calibration
from omega_core.geometry.imu import ImuBuffer
from omega_core.io.imu import read_imu, read_mount
from omega_core.offline.evaluation import Truth
from omega_core.stamps import SECOND


def row(folder: Path, delay: float, imu: bool) -> str:
    """The error is that of the longest epoch."""
    reconstructor, estimates, asked = Reconstructor(Settings(threads=1)), [], None
    if imu:
        reconstructor.imu = ImuBuffer.of(*read_imu(folder / "imu.csv"), read_mount(folder / "imu_from_camera.txt"))
    for frame in open_footage(folder, read_calibration(folder / "intrinsics.txt")).frames:
        if asked and frame.stamp - asked.newest.stamp >= delay * SECOND:
            reconstructor.integrate(reconstructor.infer(asked))
            asked = None
        estimates.append(reconstructor.track(frame))
        asked = asked or reconstructor.window()
    epoch = np.bincount([estimate.epoch for estimate in estimates]).argmax()
    poses = {e.stamp: e.pose for e in estimates if e.epoch == epoch and e.pose is not None}
    shares = np.mean([(e.pose is not None, e.state is State.TRACKING, e.stamp in poses) for e in estimates], axis=0)
    cells = (
        folder.name + " with its IMU" * imu,
        *(f"{share:.0%}" for share in shares),
        f"{Truth(folder).error(poses):.4f}",
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.slow_network", description=__doc__)
    parser.add_argument("names", nargs="*", default=["tum_fr1_xyz", "euroc_mh05"])
    parser.add_argument("--delay", type=float, default=1.0, help="seconds")
    parser.add_argument("--imu", action="store_true")
    args = parser.parse_args()
    print("| Sequence | Placed | Tracking | In the longest epoch | Live (m) |\n|---|---|---|---|---|")
    for name in args.names:
        print(row(SEQUENCES / name, args.delay, args.imu), flush=True)


if __name__ == "__main__":
    main()
