"""Rendered footage with exact truth, and a network that knows that truth."""

import hashlib
import pickle
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from omega_core.frame import Frame
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Calibration, Pinhole
from omega_core.geometry.floor import Floor
from omega_core.network.backends.cache import Entry
from omega_core.network.model.config import PRESETS
from omega_core.network.prediction import Prediction
from omega_core.offline import metrics
from omega_core.offline.run import Run
from omega_core.reconstructor import Reconstructor
from omega_core.settings import Settings
from omega_core.stamps import SECOND
from training.rendering import paths, places, sequence
from training.rendering.raycast import BOX
from training.rendering.scene import Pen, Scene

CAMERA = Pinhole(384, 288, 300.0, 300.0)
LENS = Calibration.of(CAMERA)


@dataclass
class World:
    poses: np.ndarray
    pictures: list

    @property
    def stamps(self):
        return np.array(sequence.stamps(len(self.poses)))

    @property
    def frames(self):
        return [
            Frame(int(stamp), picture.image, LENS) for stamp, picture in zip(self.stamps, self.pictures, strict=True)
        ]

    @property
    def length(self):
        return tf.length(tf.invert(self.poses[:-1]) @ self.poses[1:]).sum()

    def pick(self, indices):
        return World(self.poses[list(indices)], [self.pictures[index] for index in indices])

    def errors(self, run, final=False):
        """Of the placed frames, after one similarity alignment, and its scale."""
        got = np.array([entry.final_pose if final else entry.live_pose for entry in run.placed])
        return metrics.aligned_errors(got, self.poses[[index_of(entry.estimate.stamp) for entry in run.placed]])

    def save(self, folder):
        return sequence.save_tum(folder, CAMERA, self.poses, self.pictures)


def mounted(world):
    """Its frames as a ground robot gives them, whose TF says where the floor is."""
    floors = (Floor(pose[2, :3], pose[2, 3]) for pose in world.poses)
    return [replace(frame, floor=floor) for frame, floor in zip(world.frames, floors, strict=True)]


def index_of(stamp):
    return (stamp - SECOND) // sequence.STEP


def film(scene, poses, textures=()):
    def render(folder):
        (folder / "pictures").write_bytes(pickle.dumps(sequence.film(scene, CAMERA, poses, textures)))

    key = hashlib.sha256(pickle.dumps((np.array(scene.rows), poses, textures))).hexdigest()
    return World(poses, pickle.loads((Entry("film", key).ensure(render) / "pictures").read_bytes()))


def room(poses, seed=3):
    return places.room(np.random.default_rng(seed), (4.5, 4.0), poses[:, :3, 3])


@cache
def drive():
    """A lap and a bit of a furnished room, 0.8 m over the floor."""
    poses = paths.circuit(180, (2.0, 1.6))
    return film(room(poses), poses)


@cache
def straight():
    origins = np.linspace([-2.5, 0, 0.8], [0.5, 0, 0.8], 40)
    poses = paths.looking(origins, paths.heading(np.full(40, 0.3), -0.2))
    return film(room(poses, seed=5), poses)


def floor():
    pen = Pen(Scene((9, 9), (0, 0, 9), 0.3), np.random.default_rng(0))
    pen.solid(BOX, (0, 0, -0.1), (90, 90, 0.1), (0.6, 0.6, 0.6, 2, 1.5, 1))
    return pen.scene


def floor_through(lens):
    """The floor from above at a slant, through any lens."""
    wide = Pinhole(1200, 800, 450.0, 450.0)
    pose = paths.looking(np.array([0, 0, 1.2]), paths.heading(np.array(0.3), -0.9))
    rays = lens.rays(np.mgrid[: lens.size[1], : lens.size[0]][::-1].reshape(2, -1).T)
    pixels = wide.project(rays).reshape(*lens.size[::-1], 2).astype(np.float32)
    return cv2.remap(sequence.film(floor(), wide, pose[None])[0].image, pixels, None, cv2.INTER_LINEAR)


class Oracle:
    """Exact cameras and depth, with a random unit for each window. `spoil` may change each prediction."""

    digest = fingerprint = backend_name = "oracle"

    def __init__(self, world, trusted=False, spoil=lambda prediction: prediction):
        self.world, self.spoil, self.rng = world, spoil, np.random.default_rng(0)
        self.config = replace(PRESETS["small"], trusted_cameras=trusted)

    def prepare(self, keyframes):
        pass

    def predict(self, window, depth=True):
        indices, image = [index_of(view.stamp) for view in window.views], window.newest.image
        unit = np.exp(self.rng.uniform(np.log(0.2), np.log(5)))
        from_first = tf.invert(self.world.poses[indices]) @ self.world.poses[indices[0]]
        views = np.tile(2 * np.arctan(np.divide(CAMERA.size, 2 * CAMERA.fx))[::-1], (len(indices), 1))
        cameras = np.column_stack([from_first[:, :3, 3] * unit, tf.quaternion(from_first), views])
        dense = cv2.resize(
            self.world.pictures[indices[-1]].depth, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
        )
        look = cv2.resize(image, (8, 6), interpolation=cv2.INTER_AREA).reshape(1, 1, -1).astype(np.float32)
        tokens = np.zeros((1, 17, 4), np.float32)
        return self.spoil(
            Prediction(window, cameras, tokens, look - look.mean(), dense * np.float32(unit), np.full_like(dense, 5))
        )


def play(frames, network=None, prepare=lambda reconstructor: None, **settings):
    """The offline run, with the network on every frame, and its results."""
    reconstructor = Reconstructor(Settings(**settings), network)
    prepare(reconstructor)
    run = Run(reconstructor)
    return run, list(run.play(frames, lambda stamp: network is not None))
