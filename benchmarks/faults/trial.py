"""One fault in one stretch of one sequence."""

import re
import zlib
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy.kept import KeptAnswers
from benchmarks.faults import scores
from benchmarks.faults.faults import NEEDS, Recording, Rng
from omega_core import Frame, Reconstructor, Settings, State, read_calibration
from omega_core.geometry import transforms as tf
from omega_core.geometry.imu import ImuBuffer
from omega_core.geometry.pose_buffer import PoseBuffer, upward
from omega_core.io import tables
from omega_core.io.images import read_depth, read_image
from omega_core.io.imu import read_imu, read_mount
from omega_core.network import Network
from omega_core.offline.ablations import like_wheels
from omega_core.offline.evaluation import Truth
from omega_core.offline.run import Run
from omega_core.stamps import SECOND

LENGTH, FASTEST = 8 * SECOND, 15
"""Of a stretch; and the frames a second that are kept at most, unless every frame is asked for."""
GRACE, RECOVERY = SECOND // 2, 3 * SECOND // 2
"""For which a fault may go unnoticed after it begins, and after its end frames do not yet count as clean."""


@cache
def network(kept: Path | None) -> Network:
    return KeptAnswers(Settings(threads=1), kept) if kept else Network(Settings(threads=1))


def offers(folder: Path) -> set[str]:
    return {"odometry"} | {
        name for name, file in (("imu", "imu.csv"), ("hints", "depth.txt")) if (folder / file).exists()
    }


def recording(folder: Path, truth: Truth, sensors: set[str], rng: Rng, every_frame: bool) -> Recording:
    listing, lens = tables.read_listing(folder / "rgb.txt"), read_calibration(folder / "intrinsics.txt")
    start = listing[0][0] + int(rng.random() * max(listing[-1][0] - listing[0][0] - LENGTH, 0))
    listing = [row for row in listing if start <= row[0] <= start + LENGTH]
    stride = 1 if every_frame else max(1, round(len(listing) * SECOND / LENGTH / FASTEST))
    near = np.abs(truth.stamps - start - LENGTH // 2) < LENGTH
    level = tf.levelling(upward(truth.path))
    wheels = truth.stamps[near], like_wheels(level @ truth.poses[near], int(rng.integers(1 << 30)))
    return Recording(
        [Frame(stamp, read_image(path), lens) for stamp, path in listing[::stride]],
        wheels if "odometry" in sensors else None,
        (*read_imu(folder / "imu.csv"), read_mount(folder / "imu_from_camera.txt")) if "imu" in sensors else None,
        {
            stamp: read_depth(truth.depths[stamp])
            for stamp, _ in listing
            if "hints" in sensors and stamp in truth.depths
        },
    )


def trial(
    folder: Path, fault: Callable[[Recording, Rng], Recording], seed: int, every_frame: bool, out: Path | None
) -> dict[str, Any]:
    """The stretch, the fault's size and time, and the sensors that it can do without, are all drawn from the seed."""
    rng, truth = np.random.default_rng([seed, zlib.crc32(f"{folder.name} {fault.__name__}".encode())]), Truth(folder)
    chances = {"odometry": 0.5, "imu": 0.5, "hints": 0.2}
    sensors = {name for name, chance in chances.items() if rng.random() < chance} & offers(folder) | {*NEEDS[fault]}
    spoilt = fault(sound := recording(folder, truth, sensors, rng, every_frame), rng)
    kept = out / "kept" / folder.name if out and spoilt.frames is sound.frames else None
    reconstructor, depths = Reconstructor(Settings(threads=1), network(kept)), []
    if spoilt.odometry:
        reconstructor.odometry = PoseBuffer.of(*spoilt.odometry)
    if spoilt.imu:
        reconstructor.imu = ImuBuffer.of(*spoilt.imu)
    run = Run(reconstructor)

    for frame in spoilt.frames:
        if frame.stamp in spoilt.hints:
            reconstructor.add_depth_hint(frame.stamp, spoilt.hints[frame.stamp])
        for _ in run.play([frame]):
            pass
        depths.append(_depths(run, truth))
    estimates = [entry.estimate for entry in run.entries]
    errors, stamps = scores.errors(estimates, *np.array(depths).T, truth), np.array([e.stamp for e in estimates])
    tracking = np.array([estimate.state is State.TRACKING for estimate in estimates])
    excused = (spoilt.start <= stamps) & (stamps < spoilt.start + GRACE)
    clean = (stamps < spoilt.start) | (stamps > spoilt.end + RECOVERY)
    counted = {
        "frames": stamps > -1,
        "tracking": tracking,
        "wrong": tracking & (errors.max(1) > 1) & ~excused,
        "doubted": ~tracking & (errors.max(1) <= 1),
        "clean": clean,
        "clean_tracking": clean & tracking,
    }
    return {name: int(which.sum()) for name, which in counted.items()} | {
        "sequence": folder.name,
        "fault": fault.__name__,
        "seed": seed,
        "sensors": sorted(sensors),
        "last": [getattr(estimates[-1], name) for name in ("scale_source", "up_source", "intrinsics")],
        "reasons": Counter(re.sub(r"[-+]?\d[\d.e+]*", "#", e.reason) for e in estimates if e.reason),
        "timeline": "".join(
            scores.KINDS[off.argmax()] if sound and off.max() > 1 else ".dl"[(not sound) + (e.pose is None)]
            for e, sound, off in zip(estimates, tracking.tolist(), errors, strict=True)
        ),
    }


def _depths(run: Run, truth: Truth) -> tuple[float, float]:
    """The median depth of the newest frame's landmarks, and what a depth sensor gives for the same pixels."""
    session, entry = run.reconstructor.session, run.entries[-1]
    frame, snapshot = session.tracker.last, session.snapshot
    if frame is None or frame.image.stamp != entry.estimate.stamp or not len(seen := frame.fit.seen):
        return np.nan, np.nan
    points = tf.apply(tf.invert(frame.pose_in(snapshot)), snapshot.landmarks.points(seen["id"]))
    ours = points[:, 2] / tf.scale_of(entry.metric_from_live)
    if (path := truth.depths.get(frame.image.stamp)) is None:
        return float(np.median(ours)), np.nan
    sensed = snapshot.camera.sample(session.rectifier.rectify_depth(read_depth(path)), seen["pixel"])
    known = np.isfinite(sensed)
    return (np.median(ours[known]), np.median(sensed[known])) if known.any() else (np.nan, np.nan)
