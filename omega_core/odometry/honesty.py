"""How far a placed frame is to be believed."""

import numpy as np

from omega_core.odometry.shot import Fix

FEWEST_LANDMARKS, LARGEST_RESIDUAL, LARGEST_NOISE = 45, 2.5, 0.015
PROBATION = 2
"""Sound poses that stay degraded after a doubtful one, since they are built on it."""
FOCAL_GUESSED = 0.03
OPTIMISM = 2.0
"""How much larger real errors are than the fit believes, because neighbouring landmarks err together."""


def covariance(fix: Fix) -> np.ndarray:
    return (fix.covariance + fix.covariance.T) / 2 * (1 if np.isnan(fix.residual) else OPTIMISM**2)


def doubt(fix: Fix) -> str:
    """Why the pose is degraded, or nothing if it is sound."""
    doubts = {
        "no landmarks confirm the pose": np.isnan(fix.residual),
        f"only {len(fix.seen)} landmarks confirm the pose": len(fix.seen) < FEWEST_LANDMARKS,
        f"landmarks miss by {fix.residual:.1f} pixels": fix.residual > LARGEST_RESIDUAL,
        "the landmarks leave the position loose": np.sqrt(covariance(fix)[:3, :3].trace()) > LARGEST_NOISE * fix.depth,
    }
    return next((reason for reason, holds in doubts.items() if holds), "")
