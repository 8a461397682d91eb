"""Each half of the pipeline without the other, and odometry as wheels would give it."""

from dataclasses import replace

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.pose_buffer import upward
from omega_core.network import Network
from omega_core.network.prediction import Prediction
from omega_core.network.window import Window
from omega_core.result import Result
from omega_core.settings import Settings
from omega_core.tracking.recovery import tie


class FlatDepth(Network):
    """Knows nothing: every scene is a wall one unit away, and the camera never moves."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.config = replace(self.config, trusted_cameras=False)

    def predict(self, window: Window, depth: bool = True) -> Prediction:
        flat = np.ones(window.newest.image.shape[:2], np.float32)
        cameras = np.tile([0.0, 0, 0, 0, 0, 0, 1, 1, 1], (len(window.views), 1))
        return Prediction(window, cameras, np.zeros((1, 17, 1)), np.zeros((1, 1, 1)), flat, 2 * flat)


class NetworkAlone:
    """Chains the network's cameras from window to window, with nothing to verify them."""

    def __init__(self) -> None:
        self.poses: dict[int, np.ndarray] = {}
        self._window: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def add(self, result: Result) -> None:
        prediction = result.prediction
        if prediction is None or prediction.depth is None:
            return
        views = prediction.window.views
        known = {view.id: self._window[view.id] for view in views if view.id in self._window}
        shared = [(index, known[view.id]) for index, view in enumerate(views) if view.id in known]
        tied = tie(result.camera, prediction, shared[-1][0], *shared[-1][1]) if shared else None
        similarity = tied[0] if tied else shared[-1][1][0] if shared else np.eye(4)
        self._window = known | {views[-1].id: (similarity, prediction.depth)}
        self.poses[views[-1].stamp] = tf.rigid_part(similarity)


def like_wheels(poses: np.ndarray, seed: int = 0) -> np.ndarray:
    """True poses with a 1% scale error, and noise and heading drift that grow with the distance and the turning."""
    rng = np.random.default_rng(seed)
    steps = tf.to_step(tf.invert(poses[:-1]) @ poses[1:])
    degraded = [poses[0]]
    metres = np.linalg.norm(steps[:, :3], axis=1, keepdims=True)
    radians = np.linalg.norm(steps[:, 3:], axis=1, keepdims=True)
    steps[:, :3] = 1.01 * steps[:, :3] + 0.01 * np.sqrt(metres) * rng.normal(size=(len(steps), 3))
    drift = 0.01 * metres + 0.02 * np.sqrt(metres + radians) * rng.normal(size=metres.shape)
    steps[:, 3:] += drift * ((np.eye(3)[2] if (up := upward(poses)) is None else up) @ poses[:-1, :3, :3])
    for step in tf.from_step(steps):
        degraded.append(degraded[-1] @ step)
    return np.array(degraded)
