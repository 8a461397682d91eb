"""Smooth paths, and what an IMU on them reads."""

from functools import cache

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.imu import GRAVITY, ImuBuffer
from omega_core.stamps import SECOND
from tests import worlds
from training.rendering import paths

MOUNT = tf.from_step(np.array([0.05, -0.1, 0.03, 0.4, -1.1, 0.7]))
"""imu_from_camera."""
BIASES = np.array([0.02, -0.03, 0.01, 0.05, -0.08, 0.1])


def weaving(seconds):
    """Poses at these times since the first frame."""
    t = seconds[:, None]
    origins = [-1.5, 0, 1.2] + t * [0.35, 0, 0] + [0.15, 0.3, 0.2] * np.sin(t * [1.7, 2.3, 2.9])
    return paths.looking(origins, paths.heading(0.3 + 0.25 * np.sin(1.9 * seconds), -0.2 + 0.1 * np.sin(2.5 * seconds)))


def steady(seconds):
    origins = [-1.5, 0, 1.2] + seconds[:, None] * [0.5, 0.1, 0]
    return paths.looking(origins, paths.heading(np.full(len(seconds), 0.3), -0.2))


def felt(path, seconds=7.0, noise=1.0):
    """Stamps and samples at 200 Hz, from half a second before the first frame."""
    times, step = np.arange(-0.5, seconds, 0.005), 1e-3
    before, now, after = (path(times + each) @ tf.invert(MOUNT) for each in (-step, 0, step))
    rates = tf.to_step(tf.invert(before) @ after)[:, 3:] / (2 * step)
    forces = (before + after - 2 * now)[:, :3, 3] / step**2 + [0, 0, GRAVITY]
    samples = np.column_stack([rates, np.einsum("nij,ni->nj", now[:, :3, :3], forces)])
    errors = BIASES + np.random.default_rng(0).normal(0, [0.003] * 3 + [0.05] * 3, samples.shape)
    return SECOND + np.round(times * SECOND).astype(np.int64), samples + noise * errors


def imu(path=weaving, **options):
    return ImuBuffer.of(*felt(path, **options), MOUNT)


@cache
def flight():
    poses = weaving(np.arange(50) / 10)
    return worlds.film(worlds.room(poses, seed=5), poses)
