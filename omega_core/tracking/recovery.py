"""Seeds for a frame that could not be followed: the network's cameras, descriptor matches, and places seen before."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.map.depth import signature
from omega_core.map.keyframe import Keyframe, separation
from omega_core.map.landmarks import SIGHTING, sightings
from omega_core.map.snapshot import Snapshot
from omega_core.network.prediction import Prediction
from omega_core.tracking import matching
from omega_core.tracking.config import TRACKING
from omega_core.tracking.image import Image
from omega_core.tracking.resemblance import overlap, resemblance
from omega_core.tracking.tracked import FrameDepth, PoseFit
from omega_core.tracking.verify import Verifier


@dataclass(frozen=True, eq=False)
class Guess:
    pose: np.ndarray
    scale: float
    """Map units per unit of this window's depth."""
    segment: int
    agreement: float
    """The share of the frame's depth that agrees with the view that it was tied to."""

    def unverified(self, depth: np.ndarray) -> PoseFit:
        middle = float(np.median(depth)) * self.scale
        covariance = np.diag(np.repeat([TRACKING.unverified_step * middle, TRACKING.unverified_turn], 3) ** 2)
        return PoseFit(self.pose, np.empty(0, SIGHTING), covariance, np.nan, middle, 0)


def tie(
    camera: Pinhole, prediction: Prediction, index: int, map_from_shared: np.ndarray, shared_depth: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """The similarity from the newest camera to the map, through one shared frame, and how well their depths agree."""
    assert prediction.depth is not None
    shared_from_newest = prediction.camera_from_newest(index)
    found = overlap(camera, prediction.depth, shared_from_newest, shared_depth)
    return found and (map_from_shared @ tf.scaling(found.factor) @ shared_from_newest, found.share)


def from_network(snapshot: Snapshot, prediction: Prediction, earlier: Sequence[FrameDepth | None]) -> Guess | None:
    """Tie the network's newest camera on at the last placed frame of its window."""
    for index, shared in reversed(list(enumerate(earlier))):
        if shared and (
            tied := tie(snapshot.camera, prediction, index, snapshot.similarity(shared.place), shared.depth)
        ):
            return Guess(
                tf.rigid_part(tied[0]), float(tf.scale_of(tied[0])), snapshot.segment_of(shared.place), tied[1]
            )
    return None


def alike(
    keyframes: Iterable[Keyframe], appearance: np.ndarray, near: np.ndarray | None = None
) -> Iterator[tuple[Keyframe, float]]:
    """The keyframes that have depth, most like this view first, each with the cosine between them.

    With a pose to be `near`, only those of the loaded map around it.
    """
    if near is not None:
        keyframes = (keyframe for keyframe in keyframes if keyframe.frozen and is_near(keyframe, near))
    known = [(keyframe, keyframe.dense.signature) for keyframe in keyframes if keyframe.dense]
    if known:
        cosines = np.array([each for _, each in known]) @ signature(appearance)
        yield from ((known[index][0], float(cosines[index])) for index in np.argsort(-cosines))


def is_near(keyframe: Keyframe, pose: np.ndarray) -> bool:
    return bool(separation(tf.invert(pose) @ keyframe.pose, keyframe.scene_depth) < TRACKING.hint_reach)


def from_matches(
    verifier: Verifier, keyframe: Keyframe, image: Image, features: matching.Features, depth: np.ndarray
) -> tuple[Guess | None, PoseFit | None]:
    """Place a frame against a keyframe: what many matches alone suggest, and what its landmarks confirm."""
    camera, dense = verifier.snapshot.camera, keyframe.dense
    assert dense is not None
    grey = dense.image(cv2.IMREAD_GRAYSCALE)
    located = matching.locate(camera, matching.describe(grey, verifier.usable), dense.depth, features)
    if located is None:
        return None, None
    dense_from_frame, matches = located
    pose = tf.rigid_part(keyframe.map_from_dense @ dense_from_frame)
    pixels = verifier.project(keyframe.seen["id"], tf.rigid_part(keyframe.map_from_dense))
    seen = sightings(keyframe.seen["id"], pixels, keyframe.seen["covariance"])[camera.contains(pixels)]
    fit = verifier.verify(image, pose, grey, seen, keyframe.segment)
    if fit is not None and fit.landmarks < TRACKING.convincing_matches:
        fit = None
    if fit is not None and resemblance(camera, keyframe, fit.pose, image.rgb, depth) < TRACKING.convincing_resemblance:
        return None, None
    found = overlap(camera, dense.depth, tf.invert(dense_from_frame), depth)
    if found is None or matches < TRACKING.convincing_matches or found.share < TRACKING.convincing_overlap:
        return None, fit
    return Guess(pose, float(tf.scale_of(keyframe.map_from_dense)) / found.factor, keyframe.segment, found.share), fit
