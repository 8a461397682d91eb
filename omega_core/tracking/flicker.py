"""Taking out the bands that a flickering light leaves under a rolling shutter. Flow would follow them."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from omega_core.stamps import SECOND
from omega_core.tracking.config import TRACKING

LINES = 120


class Flicker:
    """Bands show as waves of changing gain that both halves of the image share."""

    def __init__(self) -> None:
        self._axis, self._until, self._looked = 0, -np.inf, -np.inf
        self._levels = np.zeros(2)
        self._before: np.ndarray | None = None

    def removed(self, rgb: np.ndarray, stamp: int) -> np.ndarray:
        """The camera's own image, as it is unless bands have lately been seen."""
        if stamp - self._looked > TRACKING.flicker_interval * SECOND:
            self._look(rgb, stamp)
        if stamp > self._until:
            return rgb
        green = np.ascontiguousarray(rgb[..., 1].swapaxes(0, self._axis))
        lines = cv2.resize(green.astype(np.float32), (96, len(green)), interpolation=cv2.INTER_AREA)
        logs = gaussian_filter1d(_log_gains(lines), len(green) / 300, mode="nearest")
        gains = np.exp(logs.mean() - logs).clip(*TRACKING.flicker_gains).astype(np.float32)
        return cv2.convertScaleAbs(rgb * np.expand_dims(gains, (1 - self._axis, 2)))

    def _look(self, rgb: np.ndarray, stamp: int) -> None:
        """Along both axes, since a phone held upright rolls along x."""
        small = cv2.resize(rgb, (LINES, LINES))[..., 1].astype(np.float32)
        now = np.array([_log_gains(each.reshape(LINES, 2, -1, 3).mean(3)) for each in (small, small.T)])
        if self._before is not None:
            change = now - self._before
            waves = gaussian_filter1d(change, 1.5, axis=1) - gaussian_filter1d(
                change, LINES / 8, axis=1, mode="nearest"
            )
            shared = np.median(np.abs(waves).min(2) * (waves.prod(2) > 0), axis=1)
            self._levels += TRACKING.flicker_weight * (shared - self._levels)
        if (levels := self._levels / TRACKING.flicker).max() > 1:
            self._axis, self._until = int(levels.argmax()), stamp + TRACKING.flicker_memory * SECOND
        self._before, self._looked = now, stamp


def _log_gains(lines: np.ndarray) -> np.ndarray:
    """For each line: most of a scene is smooth, so the typical step in brightness to the next line is the light's."""
    lit = (lines > TRACKING.lit[0]) & (lines < TRACKING.lit[1])
    steps = np.sort(np.where(lit[1:] & lit[:-1], np.diff(np.log(lines + 1), axis=0), np.inf), axis=-1)
    count, rank = np.isfinite(steps).sum(-1, keepdims=True), np.arange(lines.shape[-1]) + 0.5
    middle = np.abs(rank - count / 2) <= count / 6
    typical = np.where(middle, steps, 0).sum(-1) / np.maximum(middle.sum(-1), 1)
    return np.concatenate([np.zeros_like(typical[:1]), typical.cumsum(0)])
