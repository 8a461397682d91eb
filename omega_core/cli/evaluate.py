"""`omega evaluate`."""

import argparse
import json
from pathlib import Path
from typing import Any

from omega_core.cli import options, sensors
from omega_core.geometry.pose_buffer import PoseBuffer
from omega_core.io.calibration import read_calibration
from omega_core.io.tables import read_trajectory
from omega_core.offline.ablations import like_wheels
from omega_core.offline.evaluation import Truth, evaluate
from omega_core.offline.metric_scores import metric_scores
from omega_core.offline.run import Run
from omega_core.reconstructor import Reconstructor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sequence", type=Path, help="a TUM-layout folder with groundtruth.txt")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--uncalibrated", action="store_true", help="ignore the folder's intrinsics.txt")
    parser.add_argument("--quick", action="store_true", help="leave out the second run, with tracks alone")
    options.add_camera(parser)
    scale = parser.add_mutually_exclusive_group()
    scale.add_argument("--odometry", type=Path, metavar="FILE", help="the camera's poses in metres, in TUM format")
    scale.add_argument("--wheel-odometry", action="store_true", help="ground truth, degraded as wheels would")
    sensors.add_imu(parser)
    options.add_settings(parser, options.NETWORK | options.PIPELINE)


def run(args: argparse.Namespace) -> None:
    truth, own = Truth(args.sequence), args.sequence / "intrinsics.txt"
    calibration = options.calibration(args) or (
        read_calibration(own) if own.exists() and not args.uncalibrated else None
    )
    imu = sensors.imu_from_file(args)
    reconstructor = Reconstructor(options.settings(args))
    reconstructor.imu = imu
    if args.odometry:
        reconstructor.odometry = PoseBuffer.of(*read_trajectory(args.odometry))
    elif args.wheel_odometry:
        reconstructor.odometry = PoseBuffer.of(truth.stamps, like_wheels(truth.poses))
    ablate = ("network_alone",) if args.quick else ("network_alone", "tracks_alone")
    scores = evaluate(args.sequence, truth, playback := Run(reconstructor), calibration, options.progress, ablate)
    scores |= metric_scores(playback, truth)
    print(json.dumps(scores, indent=1) if args.json else "\n".join(_lines(scores)))


def _lines(scores: dict[str, Any]) -> list[str]:
    states = ", ".join(f"{count} {state}" for state, count in scores["states"].items() if count)
    lines = [
        f"{scores['sequence']}: {scores['path_length']:.1f} m, on {scores['backend']}",
        f"placed {scores['placed']} of {scores['frames']} frames in {scores['pieces']} piece(s): {states}",
        "trajectory error (RMS metres after one similarity alignment)",
        *(
            f"  {name.replace('_', ' '):15} {'too few poses' if error is None else f'{error:.4f}'}"
            for name, error in scores["ate"].items()
        ),
        *(f"pose AUC at {degrees}°: {area:.1%}" for degrees, area in scores.get("pose_auc", {}).items()),
    ]
    if "worst_tracking" in scores:
        lines.append(f"worst error of a tracking frame, each piece aligned alone: {scores['worst_tracking']:.4f} m")
    if "unscaled_error" in scores:
        lines.append(f"metric after {scores['metric_after']:.1f} s, with up {scores['up_error']:.2f}° off")
        lines.append(f"live error with no scale fitted: {scores['unscaled_error']:.4f} m")
    shares = {
        "tracking_within_3_percent": "tracking frames within 3% of the path's length, each piece aligned alone",
        "within_two_sigma": "frame-to-frame errors within two stated sigmas",
        "scale_error": "error of the metric scale",
        "final_scale_error": "the same after the last adjustment",
        "depth_coverage": "measured pixels that have depth",
    }
    lines += [f"{about}: {scores[name]:.1%}" for name, about in shares.items() if name in scores]
    for name, depth in scores.get("depth", {}).items():
        lines.append(f"  {name.replace('_', ' '):15} AbsRel {depth['abs_rel']:.4f}  δ<1.25 {depth['delta']:.1%}")
    return lines
