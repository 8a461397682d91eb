"""Measuring a keyframe's depth again, once the poses are final and there are later views too."""

import math

import cv2
import numpy as np
from scipy import ndimage

from omega_core.dense import refine, sweep
from omega_core.dense.config import DENSE
from omega_core.geometry import transforms as tf
from omega_core.map.depth import KeyframeDepth
from omega_core.map.keyframe import Keyframe
from omega_core.map.snapshot import Snapshot


def remeasured(snapshot: Snapshot, keyframe: Keyframe, pixels: float) -> KeyframeDepth:
    """With about so many pixels, if it has fewer and its picture has more."""
    dense, similarity = keyframe.dense, keyframe.map_from_dense
    assert dense is not None
    own, unit, unknown = sweep.StereoView.of(keyframe), float(tf.scale_of(similarity)), np.isnan(dense.depth)
    members = [other for other in snapshot.members(keyframe.segment) if other is not keyframe]
    if unknown.all() or not (others := sweep.sources(members, own.pose, unit, DENSE.final_sources)):
        return dense
    nearest = tuple(ndimage.distance_transform_edt(unknown, return_distances=False, return_indices=True))
    zoom = np.sqrt(max(1, min(pixels, math.prod(snapshot.camera.size)) / unknown.size))
    depth, noise, unknown = (
        cv2.resize(image.astype(np.float32), None, fx=zoom, fy=zoom)
        for image in (dense.depth[nearest], dense.noise, dense.noise >= 1)
    )
    points, point_noise = refine.landmarks_in(snapshot, keyframe.seen, own.pose)
    passes = [stage for stage in DENSE.final_sweep if stage.cells**2 * DENSE.least_cell < depth.size]
    guess = depth * np.float32(unit), np.maximum(noise * DENSE.final_noise[0], DENSE.final_noise[1])
    depth, noise = sweep.swept(snapshot, own, others, guess, (points, point_noise), DENSE.final_residual, passes)
    noise[unknown > 0] = np.inf
    depth = np.where(refine.sure(depth, noise), depth / np.float32(unit), np.nan)
    return KeyframeDepth.of(dense.local, dense.jpeg, depth, noise, dense.signature, dense.order)
