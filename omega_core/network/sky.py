"""The sky head. It reads the encoder's tokens and lives in a file of its own, so that it changes no register."""

from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import expit

from omega_core.errors import OmegaError, first_line
from omega_core.io import tensor_files
from omega_core.network.model.catalogue import Checkpoint

KIND = "sky"
CELLS = 4
"""The head answers for this many cells along each side of a patch."""
NEIGHBOURHOOD = (5, 5)
"""Cells over which the share of sky is taken to be linear in brightness: a little more than a patch."""
FLAT = 0.03**2
"""Variance of brightness, out of 1, under which a neighbourhood has no edge to follow."""


@dataclass(frozen=True, eq=False)
class SkyHead:
    """One hidden layer over each token and the frame's mean token."""

    local: np.ndarray
    """(width, hidden)."""
    context: np.ndarray
    """(width, hidden)."""
    hidden_bias: np.ndarray
    out: np.ndarray
    """(hidden, CELLS x CELLS)."""
    out_bias: np.ndarray
    thresholds: np.ndarray
    """A frame has sky only if a whole patch passes the first. Then every pixel that passes the second is sky."""

    def mask(self, tokens: np.ndarray, image: np.ndarray) -> np.ndarray:
        """Where RGB bytes (H, W, 3), whose encoder tokens are (h, w, width), show sky."""
        cells = self.probabilities(tokens)
        if surest_patch(cells) <= self.thresholds[0]:
            return np.zeros(image.shape[:2], bool)
        return follow_edges(cells, image) > self.thresholds[1]

    def probabilities(self, tokens: np.ndarray) -> np.ndarray:
        """(CELLS h, CELLS w)."""
        rows, columns, width = tokens.shape
        flat = tokens.reshape(-1, width)
        # OpenCV's product stays on this thread, where NumPy's would wake a pool that spins against the network.
        hidden = cv2.gemm(flat, self.local, 1, None, 0) + flat.mean(0) @ self.context + self.hidden_bias
        logits = (np.maximum(hidden, 0) @ self.out + self.out_bias).reshape(rows, columns, CELLS, CELLS)
        return expit(logits.swapaxes(1, 2).reshape(CELLS * rows, CELLS * columns))

    def save(self, source: Checkpoint) -> Path:
        tensors = {field.name: np.ascontiguousarray(getattr(self, field.name), np.float32) for field in fields(self)}
        tensor_files.write(path := beside(source), KIND, {"model": source.digest}, partial(save_file, tensors))
        return path


def beside(source: Checkpoint) -> Path:
    return source.path.with_suffix(".sky.safetensors")


def load(source: Checkpoint) -> SkyHead | None:
    """The head that was trained on this very model, if it has one."""
    if not (path := beside(source)).exists():
        return None
    if tensor_files.read_metadata(path, KIND)[0].get("model") != source.digest:
        raise OmegaError(f"{path} was trained on other weights than {source.path}: delete it, or run `omega train sky`")
    try:
        head = SkyHead(**load_file(path))
        head.mask(np.zeros((1, 1, source.config.width), np.float32), np.zeros((CELLS, CELLS, 3), np.uint8))
    except (TypeError, ValueError, IndexError, cv2.error) as error:
        raise OmegaError(f"{path} does not fit {source.path} ({first_line(error)})") from error
    return head


def surest_patch(cells: np.ndarray) -> float:
    return float(cv2.blur(cells, (CELLS, CELLS)).max())


def follow_edges(cells: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The cells' probabilities at each pixel, by a fast guided filter. Sky stands out most in the blue channel."""
    blue = image[..., 2] * np.float32(1 / 255)
    guide, mean = (
        cv2.resize(blue, cells.shape[::-1], interpolation=cv2.INTER_AREA),
        partial(cv2.blur, ksize=NEIGHBOURHOOD),
    )
    brightness, share = mean(guide), mean(cells)
    slope = (mean(guide * cells) - brightness * share) / (mean(guide * guide) - brightness**2 + FLAT)
    slope, offset = (cv2.resize(mean(term), blue.shape[::-1]) for term in (slope, share - slope * brightness))
    return slope * blue + offset
