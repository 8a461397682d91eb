"""IoU of the motion mask on rendered scenes with one person walking: `python benchmarks/movers.py`."""

import cv2
import numpy as np

from omega_core.frame import Frame
from omega_core.geometry.camera import Calibration, Pinhole
from omega_core.movers import Movers
from omega_core.reconstructor import Reconstructor
from training.rendering import paths, places, sequence

CAMERA, FRAMES = Pinhole(384, 288, 300.0, 300.0), 24


def scene_scores(seed: int, walker: bool) -> tuple[list[float], list[float]]:
    """IoU on the frames that show the person, and the share of still pixels that are masked."""
    rng = np.random.default_rng(seed)
    origins = np.array([-2.5, 0, 1.1]) + np.outer(
        np.linspace(0, 1, FRAMES), [rng.uniform(0, 0.9), rng.uniform(-0.5, 0.5), 0]
    )
    poses = paths.looking(origins, paths.heading(np.linspace(0, rng.uniform(-0.2, 0.2), FRAMES), -0.1))
    scene = places.room(rng, (4.5, 4), np.linspace([-2.5, 0, 0], [1, 0, 0], 8))
    side = rng.choice([-1, 1])
    if walker:
        places.add_walker(
            scene, rng, np.array([rng.uniform(-0.2, 0.8), -side]), np.array([rng.normal(0, 0.2), 0.8 * side])
        )
    reconstructor, movers, ious, false_shares = Reconstructor(), Movers(), [], []
    for stamp, picture in zip(sequence.stamps(FRAMES), sequence.film(scene, CAMERA, poses), strict=True):
        mask = movers.mask(reconstructor.process(Frame(stamp, picture.image, Calibration.of(CAMERA))))
        if mask is not None:
            truth = (
                cv2.resize(picture.moving.view(np.uint8), mask.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0
            )
            ious += [(mask & truth).sum() / (mask | truth).sum()] if truth.mean() > 0.01 else []
            false_shares.append(mask[~truth].mean())
    return ious, false_shares


if __name__ == "__main__":
    ious = [iou for seed in range(100, 108) for iou in scene_scores(seed, walker=True)[0]]
    still = [share for seed in range(200, 204) for share in scene_scores(seed, walker=False)[1]]
    print(f"IoU {np.mean(ious):.2f} over {len(ious)} frames; {np.mean(still):.1%} of pixels masked when nothing moves")
