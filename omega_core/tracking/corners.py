"""Finding corners, and following them from one frame to the next."""

import cv2
import numpy as np

from omega_core.tracking.config import TRACKING

CELLS = 1 << 14
FLOW = {
    "winSize": (16, 16),
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.05),
}


def cells(pixels: np.ndarray, share: float = 1.0) -> np.ndarray:
    return (pixels / (share * TRACKING.cell)).astype(np.intp) @ np.array([1, 1 << 7])


def first_in_each_cell(pixels: np.ndarray, share: float = 1.0) -> np.ndarray:
    return np.sort(np.unique(cells(pixels, share), return_index=True)[1])


def detect(grey: np.ndarray, usable: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """The strongest corner (N, 2) of each cell that holds none of the pixels `taken`."""
    strength = cv2.cornerMinEigenVal(cv2.GaussianBlur(grey, (3, 3), 0), 5)
    peaks = (
        (strength >= cv2.dilate(strength, np.ones((5, 5), np.uint8))) & (strength > TRACKING.weakest_corner) & usable
    )
    for x, y in taken.astype(int).tolist():
        peaks[max(y - 6, 0) : y + 7, max(x - 6, 0) : x + 7] = False
    rows, columns = np.divmod(np.flatnonzero(peaks), grey.shape[1])
    found = np.stack([columns, rows], 1)[np.argsort(-strength[rows, columns], kind="stable")].astype(np.float32)
    found = found[~np.isin(cells(found), cells(taken))]
    return found[first_in_each_cell(found)]


def stuck(flow: np.ndarray) -> np.ndarray:
    """Which of these (N, 2) are on something fixed to the camera: many stand quite still, while most have moved."""
    lengths, (still, moved, share) = np.hypot(*flow.T), TRACKING.stuck
    standing = lengths < still
    return standing & (standing.mean() > share and (lengths > moved).mean() > 0.5)


def follow(
    before: np.ndarray, after: np.ndarray, pixels: np.ndarray, expected: np.ndarray, careful: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Where `pixels` of one grey image are in the next, starting from `expected`, and how far off the way back ends.

    That is NaN for a pixel that was not found. Unless `careful`, the step is taken to be small and is not retraced.
    """
    pixels, expected = pixels.astype(np.float32), expected.astype(np.float32)
    stretched = careful and (expected - pixels).std(0).max() > TRACKING.stretch
    if stretched and (warp := cv2.findHomography(pixels, expected)[0]) is not None:
        before = cv2.warpPerspective(before, warp, before.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        pixels = cv2.perspectiveTransform(pixels[None], warp)[0]
    (mean, spread), (new_mean, new_spread) = (np.ravel(cv2.meanStdDev(image[::4, ::4])) for image in (before, after))
    gain = new_spread / max(spread, 1e-3)  # the flow assumes that brightness holds, and exposure changes
    before = cv2.addWeighted(before, gain, before, 0, new_mean - gain * mean)
    found, returns = _flowed(before, after, pixels, expected, 4 if careful else 2, careful)
    if careful and (failed := ~(np.hypot(*returns.T) < 1)).mean() > TRACKING.misled:
        found[failed], returns[failed] = _flowed(before, after, pixels[failed], expected[failed], 1, careful)
    return found, returns


def _flowed(
    before: np.ndarray, after: np.ndarray, pixels: np.ndarray, starts: np.ndarray, levels: int, retraced: bool
) -> tuple[np.ndarray, np.ndarray]:
    found, ahead, _ = cv2.calcOpticalFlowPyrLK(before, after, pixels, starts.copy(), maxLevel=levels, **FLOW)
    back, behind = pixels, ahead
    if retraced:
        back, behind, _ = cv2.calcOpticalFlowPyrLK(after, before, found, pixels.copy(), maxLevel=1, **FLOW)
    return found, np.where(ahead & behind, back - pixels, np.nan)
