"""The measures themselves, on cases whose answers are known."""

import numpy as np
import pytest

from benchmarks.accuracy import clouds
from omega_core.geometry import transforms as tf
from omega_core.offline import metrics


def test_a_piece_of_two_frames_does_not_score_zero():
    truth = tf.from_step(np.random.default_rng(0).normal(size=(30, 6)))
    poses = truth.copy()
    poses[28:, 0, 3] += 1
    errors = metrics.errors_by_piece(poses, truth, np.arange(30) // 28)
    assert errors[:28].max() < 1e-4
    assert errors[28:].min() > 0.7


def slab(low, high):
    return np.stack(np.meshgrid(*(np.arange(a, b, 0.02) for a, b in zip(low, high, strict=True))), -1).reshape(-1, 3)


FLOOR, WALL = slab((0, 0, 0), (4, 4, 0.01)), slab((0, 0, 0), (4, 0.01, 1))


def test_f_is_the_harmonic_mean_of_what_is_right_and_what_is_found():
    assert clouds.f_score(FLOOR * 1.01, FLOOR, 0.1) == pytest.approx(1)
    assert clouds.f_score(FLOOR[FLOOR[:, 0] < 1.9], FLOOR, 0.1) == pytest.approx(2 / 3, abs=0.02)


def test_a_ghost_blocks_the_floor_and_a_missing_wall_is_not_found():
    sensed, ghost = np.concatenate([FLOOR, WALL]), slab((0, 2, 0.2), (4, 3, 0.4))
    plan = clouds.FloorPlan(sensed)
    assert plan.scores(plan.obstacles_of(sensed)) == (0, 1)
    assert plan.scores(plan.obstacles_of(ghost)) == (pytest.approx(1 / 3.7, abs=0.03), 0)
