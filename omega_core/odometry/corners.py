"""Finding corners, and following them from one frame to the next."""

import cv2
import numpy as np

CELL = 26
"""Pixels. One landmark is followed in each square of this side."""
WEAKEST_CORNER = 6e-5
FLOW = {"winSize": (16, 16), "maxLevel": 4, "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.05)}


def cells(pixels: np.ndarray) -> np.ndarray:
    return (pixels // CELL).astype(np.intp) @ np.array([1, 1 << 10])


def first_in_each_cell(pixels: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(cells(pixels), return_index=True)[1])


def detect(grey: np.ndarray, usable: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """The strongest corner (N, 2) of each cell that holds none of the pixels `taken`."""
    strength = cv2.cornerMinEigenVal(cv2.GaussianBlur(grey, (3, 3), 0), 5)
    peaks = (strength >= cv2.dilate(strength, np.ones((5, 5), np.uint8))) & (strength > WEAKEST_CORNER) & usable
    for x, y in taken.astype(int):
        peaks[max(y - 6, 0) : y + 7, max(x - 6, 0) : x + 7] = False
    rows, columns = np.divmod(np.flatnonzero(peaks), grey.shape[1])
    found = np.stack([columns, rows], 1)[np.argsort(-strength[rows, columns], kind="stable")].astype(np.float32)
    found = found[~np.isin(cells(found), cells(taken))]
    return found[first_in_each_cell(found)]


def follow(
    before: np.ndarray, after: np.ndarray, pixels: np.ndarray, expected: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where `pixels` of one grey image are in the next, starting from `expected`, and how far off (N, 2) the way back ends."""
    pixels, expected = pixels.astype(np.float32), expected.astype(np.float32)
    if np.median(np.linalg.norm(expected - pixels, axis=1)) > 12:  # far enough for patches to turn and stretch
        warp = cv2.findHomography(pixels, expected)[0]
        if warp is not None:
            before = cv2.warpPerspective(before, warp, before.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
            pixels = cv2.perspectiveTransform(pixels[None], warp)[0]
    (mean, spread), (mean_after, spread_after) = (
        np.ravel(cv2.meanStdDev(image[::4, ::4])) for image in (before, after)
    )
    gain = spread_after / max(spread, 1e-3)  # the flow assumes that brightness holds, and exposure changes
    before = cv2.addWeighted(before, gain, before, 0, mean_after - gain * mean)
    flags = cv2.OPTFLOW_USE_INITIAL_FLOW
    found, ahead, _ = cv2.calcOpticalFlowPyrLK(before, after, pixels, expected, flags=flags, **FLOW)
    back, behind, _ = cv2.calcOpticalFlowPyrLK(
        after, before, found, pixels.copy(), flags=flags, **FLOW | {"maxLevel": 1}
    )
    return found, np.where(ahead & behind, back - pixels, np.nan)
