"""COLMAP's bundle adjustment, started from the pipeline's cameras and points."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Calibration
from omega_core.io.tables import format_stamp
from omega_core.offline.colmap import Picture, write_model
from omega_core.offline.run import Piece
from training.colmap import pycolmap
from training.data.layouts import colmap_lens


@dataclass(frozen=True, eq=False)
class Adjusted:
    lens: Calibration
    poses: list[np.ndarray]
    """world_from_camera of each keyframe that has depth."""
    points: list[np.ndarray]
    """Those that each saw, in its camera."""
    error: float
    """Mean reprojection error in pixels."""


def adjust(piece: Piece, calibrated: bool) -> Adjusted:
    """With no calibration, the focal length and one radial coefficient are free too."""
    pycolmap.logging.minloglevel = 2
    with tempfile.TemporaryDirectory() as folder:
        write_model(piece, _pictures(piece), Path(folder) / "model")
        model = pycolmap.Reconstruction(f"{folder}/model/sparse/0")
    camera = model.cameras[1]
    focal, _, cx, cy = camera.params
    camera.model, camera.params = pycolmap.CameraModelId.SIMPLE_RADIAL, [focal, cx, cy, 0]
    options = pycolmap.BundleAdjustmentOptions(
        refine_focal_length=not calibrated, refine_extra_params=not calibrated, print_summary=False
    )
    solver = getattr(options, "ceres", options)  # COLMAP 4 keeps the solver's options apart
    solver.loss_function_type = pycolmap.LossFunctionType.CAUCHY  # squares would let a few bad tracks bend the lens
    everything = pycolmap.BundleAdjustmentConfig()
    everything.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    for number in model.images:
        everything.add_image(number)
    pycolmap.ObservationManager(model).filter_observations_with_negative_depth()
    pycolmap.create_default_bundle_adjuster(options, everything, model).solve()  # `bundle_adjustment` turns logging on
    pycolmap.ObservationManager(model).filter_all_points3D(2.0, 1.5)
    model.update_point_3d_errors()
    poses, points = [], []
    for _, image in sorted(model.images.items()):
        matrix = image.cam_from_world().matrix()
        seen = np.array([model.points3D[point.point3D_id].xyz for point in image.points2D if point.has_point3D()])
        poses.append(tf.invert(tf.compose(matrix[:, :3], matrix[:, 3])))
        points.append(tf.apply(tf.invert(poses[-1]), seen.reshape(-1, 3)))
    return Adjusted(colmap_lens(model.cameras[1]), poses, points, model.compute_mean_reprojection_error())


def _pictures(piece: Piece) -> Iterator[Picture]:
    """The rectified keyframes that have depth, with one pinhole camera."""
    lens = Calibration.of(piece.rectified.camera)
    for each in piece.rectified.members(piece.segment):
        if each.dense:
            yield Picture(f"{format_stamp(each.stamp)}.jpg", each, lens, each.seen["pixel"], each.dense.image())
