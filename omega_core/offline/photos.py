"""Putting unordered photographs in an order in which each overlaps those before it."""

from collections.abc import Sequence
from itertools import combinations

import cv2
import numpy as np

from omega_core.frame import Frame
from omega_core.odometry import matching


def connected_order(frames: Sequence[Frame]) -> list[Frame]:
    """From the first photograph, always the one that shares most with any already taken."""
    features = []
    for frame in frames:
        zoom = min(1, 800 / max(frame.image.shape))
        small = cv2.resize(frame.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        features.append(matching.describe(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)))
    shared = np.zeros((len(frames), len(frames)))
    for a, b in combinations(range(len(frames)), 2):
        shared[a, b] = shared[b, a] = len(matching.match(features[a], features[b])[0])
    order = [0] if shared[0].max() >= 0.3 * np.median(shared.max(1)) else [int(shared.sum(1).argmax())]
    while len(order) < len(frames):
        ties = shared[order].max(0)
        ties[order] = -1
        order.append(int(ties.argmax()))
    return [frames[index] for index in order]
