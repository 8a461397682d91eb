"""One run over one sequence."""

import time
from ast import literal_eval
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.accuracy import clouds, pictures
from benchmarks.accuracy.kept import KeptAnswers
from benchmarks.accuracy.live import LiveScores
from omega_core import Frame, Reconstructor, Result, Settings, open_footage, read_calibration
from omega_core.dense.grid import FREE, OCCUPIED
from omega_core.geometry import transforms as tf
from omega_core.geometry.pose_buffer import PoseBuffer
from omega_core.io.footage import Footage
from omega_core.offline import metrics
from omega_core.offline.ablations import like_wheels
from omega_core.offline.evaluation import Truth, evaluate
from omega_core.offline.floor_plan import grid_of, write_grid
from omega_core.offline.photos.run import is_a_set
from omega_core.offline.run import Run

F_DISTANCE = {"hololens_000": 0.1}
"""Metres, for a whole room. Everything else is scored at 5 cm."""


@dataclass(frozen=True)
class Options:
    out: Path
    fresh: bool
    poses_only: bool
    uncalibrated: bool
    wheel_odometry: bool
    thresholds: tuple[str, ...]


class ScoredRun(Run):
    def __init__(self, reconstructor: Reconstructor, live: LiveScores) -> None:
        super().__init__(reconstructor)
        self.live = live

    def play(self, frames: Iterable[Frame], *arguments: Any, **options: Any) -> Iterator[Result]:
        for result in super().play(frames, *arguments, **options):
            self.live.add(result, self.entries[-1].rectifier)
            yield result


def trial(options: Options, folder: Path, number: int) -> dict[str, Any]:
    cv2.setNumThreads(1)
    for threshold in options.thresholds:
        path, _, value = threshold.partition("=")
        part, _, name = path.rpartition(".")
        config = getattr(import_module(f"omega_core.{part}.config"), part.rpartition(".")[2].upper())
        getattr(config, name)
        object.__setattr__(config, name, literal_eval(value))
    truth, lens, settings = Truth(folder), read_calibration(folder / "intrinsics.txt"), Settings(threads=1)
    given, network = None if options.uncalibrated else lens, None
    if not options.fresh:
        network = KeptAnswers(settings, options.out / "kept" / (folder.name + "-uncalibrated" * (given is None)))
        footage = open_footage(folder, given)
        network.fill(() if is_a_set(footage) else footage.frames)
    sensed = np.empty((0, 3)) if options.poses_only else clouds.sensor_cloud(truth, lens)
    level = clouds.level_from_truth(truth, sensed)
    plan = clouds.FloorPlan(tf.apply(level, sensed)) if len(sensed) else None
    run = ScoredRun(Reconstructor(settings, network), LiveScores(truth, level, plan))
    if options.wheel_odometry:
        run.reconstructor.odometry = PoseBuffer.of(truth.stamps, like_wheels(level @ truth.poses))

    def darkened(footage: Footage, label: str) -> Iterator[Frame]:
        return (replace(f, image=cv2.convertScaleAbs(f.image, alpha=1 - 0.02 * number)) for f in footage.frames)

    start = time.process_time()
    scores = evaluate(folder, truth, run, given, darkened, ablate=())
    scores["seconds"] = time.process_time() - start
    if options.poses_only or not run.pieces:
        return scores
    largest = {entry.estimate.stamp: entry.final_pose for entry in run.placed if run.pieces[0].holds(entry)}
    _, final, want = truth.paired(largest)
    if len(final) < 3:
        return scores
    truth_from_map = metrics.alignment(final[:, :3, 3], want[:, :3, 3])
    cloud, metric = run.pieces[0].cloud().moved(truth_from_map), run.placed[-1].estimate.metric
    scores |= run.live.scores()
    if plan:
        scores["f"] = clouds.f_score(cloud.points, sensed, F_DISTANCE.get(folder.name, 0.05))
    if plan and plan.is_scored:
        scores["blocked"], scores["found"] = plan.scores(plan.obstacles_of(tf.apply(level, cloud.points)))
    if plan and plan.is_scored and metric:
        grid = grid_of(run.pieces[0])
        occupied, free = (plan.counts(tf.apply(level @ truth_from_map, grid.centres(x))) > 0 for x in (OCCUPIED, FREE))
        scores["grid_blocked"], scores["grid_found"] = plan.scores(occupied)
        scores["grid_free"] = float((free & ~occupied)[plan.free].mean())
        write_grid(run.pieces[0], options.out / f"{folder.name}.yaml")
    if number == 0:
        paths = [tf.apply(level, poses[:, :3, 3]) for poses in (truth.path, truth_from_map @ final)]
        pictures.draw(options.out / f"{folder.name}.png", *paths, cloud.moved(level), tf.apply(level, sensed), plan)
    return scores
