"""How far a placed frame is to be believed."""

import numpy as np

from omega_core.odometry.shot import Fix
from omega_core.result import State

FEWEST_LANDMARKS, LARGEST_RESIDUAL, LARGEST_NOISE = 20, 2.5, 0.03
FOCAL_GUESSED = 0.03
OPTIMISM = 2.0
"""How much larger real errors are than the fit believes, because neighbouring landmarks err together."""


def covariance(fix: Fix) -> np.ndarray:
    symmetric = (fix.covariance + fix.covariance.T) / 2
    return symmetric * (OPTIMISM**2 if len(fix.seen) else 1)


def intrinsics(focal_noise: float) -> str:
    return "calibrated" if focal_noise == 0 else "estimated" if focal_noise <= FOCAL_GUESSED else "guessed"


def judge(fix: Fix, focal_noise: float) -> tuple[State, str]:
    doubts = {
        "no landmarks confirm the pose": np.isnan(fix.residual),
        f"only {len(fix.seen)} landmarks confirm the pose": 0 < len(fix.seen) < FEWEST_LANDMARKS,
        f"landmarks miss by {fix.residual:.1f} pixels": fix.residual > LARGEST_RESIDUAL,
        "the landmarks leave the position loose": np.sqrt(covariance(fix)[:3, :3].trace()) > LARGEST_NOISE * fix.depth,
        "the focal length is a guess until the camera has moved and turned": focal_noise > FOCAL_GUESSED,
    }
    reason = next((reason for reason, holds in doubts.items() if holds), "")
    return State.DEGRADED if reason else State.TRACKING, reason
