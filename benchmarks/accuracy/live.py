"""Scoring each frame's depth as it was published, against a depth sensor's."""

from collections import defaultdict

import numpy as np
from scipy import ndimage

from benchmarks.accuracy import clouds
from omega_core import Result, State
from omega_core.dense.obstacles import Split
from omega_core.geometry import transforms as tf
from omega_core.geometry.rectify import Rectifier
from omega_core.io.images import read_depth
from omega_core.offline.evaluation import Truth

MARKING_RANGE, STRAY_POINTS = 3.0, 6
"""Metres within which a costmap marks, and the points on open floor with which a cloud counts as marking it."""
BANDS = (0, 0.03, 0.045, 0.06, 0.09, 1)
"""Of the error that the confidence promises."""


class LiveScores:
    def __init__(self, truth: Truth, level: np.ndarray, plan: clouds.FloorPlan | None) -> None:
        self._truth, self._level, self._plan = truth, level, plan
        self._medians: list[float] = []
        self._marks: list[bool] = []
        self._errors: dict[int, list[np.ndarray]] = defaultdict(list)

    def add(self, result: Result, rectifier: Rectifier) -> None:
        stamp, estimate = result.estimate.stamp, result.estimate
        if result.noise is None or (pose := self._truth.at(stamp)) is None:
            return
        if path := self._truth.depths.get(stamp):
            ratios = result.depth / rectifier.rectify_depth(read_depth(path))
            if (known := np.isfinite(ratios)).any():
                self._errors[estimate.epoch].append(np.array([ratios[known], result.noise[known]])[:, ::11])
                if estimate.metric and estimate.state is State.TRACKING:
                    self._medians.append(float(np.median(ratios[known])))
        if result.floor and self._plan and self._plan.is_scored:
            split = Split.of(result.camera, result.depth, result.noise, result.floor)
            points = split.cloud(split.obstacles & (split.heights < clouds.OBSTACLE_HEIGHTS[1]), result.image).points
            marking = tf.apply(self._level @ pose, points[np.linalg.norm(points, axis=1) < MARKING_RANGE])
            self._marks.append(
                self._plan.counts(marking)[ndimage.binary_erosion(self._plan.free)].sum() >= STRAY_POINTS
            )

    def scores(self) -> dict[str, object]:
        scores: dict[str, object] = {}
        if self._errors:
            ratios, promised = np.concatenate(max(self._errors.values(), key=len), 1)
            errors, band = np.abs(np.log(ratios / np.median(ratios))), np.digitize(promised, BANDS)
            scores["confidence"] = [
                [float(values[band == each].mean()) for values in (promised, errors)] for each in np.unique(band)
            ]
        if self._medians:
            scores["median_depths"] = [min(self._medians), max(self._medians)]
        if self._marks:
            scores["marking_floor"], scores["split_frames"] = float(np.mean(self._marks)), len(self._marks)
        return scores
