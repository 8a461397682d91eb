"""A run over a set of photographs. It leaves what any run does."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from omega_core.dense import refine
from omega_core.dense.bend import fit_to_landmarks
from omega_core.errors import OmegaError
from omega_core.geometry import transforms as tf
from omega_core.geometry import verticals
from omega_core.geometry.camera import Calibration
from omega_core.geometry.floor import find_floor
from omega_core.geometry.rectify import Rectifier
from omega_core.io.footage import Footage, Tally
from omega_core.io.images import common_levels, read_mask, upright_size
from omega_core.io.levels import Levels
from omega_core.map.keyframe import Anchored
from omega_core.map.snapshot import Segment
from omega_core.mapping.depths import remeasured
from omega_core.offline.photos.config import PHOTOS
from omega_core.offline.photos.keyframes import Placed, as_map, common_frame
from omega_core.offline.photos.model import Model
from omega_core.offline.photos.photo import read_photo, read_shrunk
from omega_core.offline.photos.placing import place
from omega_core.offline.run import Entry, Run
from omega_core.result import Estimate, Result, State
from omega_core.session import Session
from omega_core.stamps import SECOND
from omega_core.tracking import corners
from omega_core.tracking.config import TRACKING

Files = Sequence[tuple[int, Path]]


def is_a_set(footage: Footage) -> bool:
    """Whether it is photographs, and not the frames of a video."""
    files = footage.files
    if len(files) < 2:
        return False
    if footage.stamped:
        return bool(np.median(np.diff([stamp for stamp, _ in files])) >= PHOTOS.sparse * SECOND)
    tried = np.linspace(0, len(files) - 2, 9).astype(int)
    return (
        len(files) <= PHOTOS.always_a_set or np.median([_followed(files[i : i + 2]) for i in tried]) < PHOTOS.followed
    )


def _followed(pair: Files) -> float:
    levels = Levels()
    try:
        greens = [read_shrunk(path, levels)[..., 1] for _, path in pair]
    except OmegaError:
        return 0.0
    a, b = (cv2.resize(green, (320, 240), interpolation=cv2.INTER_AREA) for green in greens)
    found = corners.detect(a, np.ones(a.shape, bool), np.empty((0, 2)))
    return np.mean(np.linalg.norm(corners.follow(a, b, found, found, True)[1], axis=1) < 1) if len(found) else 0.0


def play_set(
    run: Run,
    footage: Footage,
    calibration: Calibration | None,
    each: Callable[[Files], Iterable[tuple[int, Path]]] = iter,
) -> Iterator[Result] | None:
    """Results as `Run.play` gives them, or None if the photographs should be played to it one by one after all.

    That is so if no two have parallax, or if most cannot be placed and the network's own cameras are vouched for.
    """
    settings, tally = run.reconstructor.settings, Tally(None)
    mask = read_mask(Path(settings.mask)) if settings.mask else None
    levels, lens, photos = common_levels(path for _, path in footage.files), _sized(calibration, footage.files), []
    for stamp, path in each(footage.files):
        try:
            photos.append(read_photo(stamp, path, levels, lens, mask))
        except OmegaError as error:
            tally.skip(error)

    def depths(model: Model, index: int, features: np.ndarray) -> np.ndarray:
        camera = (placed := _with_depth(run, model, index, mask)).rectifier.camera
        return camera.sample(placed.depth, camera.project(model.rays(index, features)))

    model = place(photos, depths)
    if not model.poses or (run.reconstructor.network.config.trusted_cameras and 2 * len(model.poses) < len(photos)):
        return None
    footage.tally.unreadable += tally.unreadable
    return _results(run, model, mask, calibrated=calibration is not None)


def _sized(calibration: Calibration | None, files: Files) -> Calibration | None:
    """One that states no size is for the commonest."""
    if calibration is None or calibration.size:
        return calibration
    sizes: Counter[tuple[int, int]] = Counter()
    for _, path in files:
        with suppress(OmegaError):
            sizes[upright_size(path)] += 1
    return calibration.fitted(*sizes.most_common(1)[0][0]) if sizes else None


def _results(run: Run, model: Model, mask: np.ndarray | None, calibrated: bool) -> Iterator[Result]:
    network, settings = run.reconstructor.network, run.reconstructor.settings
    by_shape = sorted(model.poses, key=lambda index: np.divide(*model.photos[index].size))  # each needs its own engine
    placed = {index: _with_depth(run, model, index, mask) for index in by_shape}
    map_from_model, segment = _upright(model, placed, settings.camera_height)
    model.points = tf.apply(map_from_model, model.points)
    model.poses = {index: tf.rigid_part(map_from_model @ pose) for index, pose in model.poses.items()}
    zoom = np.float32(tf.scale_of(map_from_model))
    placed = {index: replace(photo, depth=zoom * photo.depth) for index, photo in placed.items()}
    frame = common_frame([photo.rectifier.camera for photo in placed.values()])
    view = Rectifier(frame.size, frame.calibration, network.config).camera
    snapshot = remeasured(as_map(model, list(placed.values()), view, segment))
    session = Session(frame, settings, network.config, None, snapshot, itertools.count())
    run.sessions, run.adjusted = [session], True
    facts = segment.scale_source, segment.up_source, "calibrated" if calibrated else "estimated"
    views = model.views()
    for index, photo in enumerate(model.photos):
        if index not in placed:
            lost = Estimate(photo.stamp, 0, State.LOST, "too little of it fits the other photographs", *facts)
            run.entries.append(Entry(lost, session, None, None, session.rectifier))
            continue
        own, (features, numbers) = placed[index], model.seen(index)
        checked = np.count_nonzero(views[numbers] >= min(3, len(placed)))  # two views agree on almost anything
        reason = f"only {checked} landmarks confirm the pose" * (int(checked) < TRACKING.fewest_sure)
        reason = reason or f"only {len(placed)} photographs fit together" * (4 * len(placed) < len(model.photos))
        estimate = replace(
            Estimate(photo.stamp, 0, State.DEGRADED if reason else State.TRACKING, reason, *facts, model.poses[index]),
            landmarks=len(numbers),
            residual=float(np.median(model.misses(index, features, model.points[numbers]))),
        )
        run.entries.append(Entry(estimate, session, Anchored(index, np.eye(4)), 0, own.rectifier))
        camera, image = own.rectifier.camera.resized(*own.rectifier.network_size), own.prediction.window.newest.image
        yield Result(estimate, camera, image, own.depth, own.prediction, network.fingerprint, own.noise)


def _with_depth(run: Run, model: Model, index: int, mask: np.ndarray | None) -> Placed:
    photo, network = model.photos[index], run.reconstructor.network
    rectifier = Rectifier(photo.size, photo.lens_like(model.camera(index)), network.config, mask)
    rgb = rectifier.rectify(read_shrunk(photo.path, photo.levels))
    prediction, camera = network.predict_images([rectifier.for_network(rgb)], depth=True), rectifier.camera
    points = tf.apply(tf.invert(model.poses[index]), model.points[model.seen(index)[1]])
    points, valid = points[camera.contains(camera.project(points))], rectifier.valid_for_network
    depth, noise = np.full((2, *valid.shape), np.nan, np.float32)
    if prediction.is_sound() and prediction.depth is not None:
        raw, noise = prediction.depth, refine.withheld(refine.guessed_noise(prediction), prediction, valid)
        if len(points):  # only the first photograph has none yet, and it sets the unit
            raw = fit_to_landmarks(camera, raw, points, np.zeros(len(points)))
        np.copyto(depth, raw, where=refine.sure(raw, noise))
    return Placed(index, rectifier, rgb, prediction, depth, np.nan_to_num(noise, nan=1, posinf=1))


def _upright(model: Model, placed: dict[int, Placed], camera_height: float) -> tuple[np.ndarray, Segment]:
    """map_from_model: from the first photograph, level if they agree on a floor, and metric if its height is known."""
    first, floors = min(placed), {i: find_floor(p.rectifier.camera, p.depth) for i, p in sorted(placed.items())}
    first_from_model, pose = tf.invert(model.poses[first]), tf.BODY_FROM_OPTICAL
    heights = [floor.height for floor in floors.values() if floor and camera_height]
    depth = np.median(tf.apply(first_from_model, model.points[model.seen(first)[1]])[:, 2])
    zoom = camera_height / np.median(heights) if heights else 1 / depth
    ups = [model.poses[index][:3, :3] @ floor.up for index, floor in floors.items() if floor]
    up = verticals.agreed_up(ups) if len(ups) > 1 or heights else None
    if up is not None:
        pose = tf.levelling((pose @ first_from_model)[:3, :3] @ up) @ pose
    segment = Segment("camera_height" if heights else "", "camera" if up is None else "floor")
    return pose @ tf.scaling(float(zoom)) @ first_from_model, segment
