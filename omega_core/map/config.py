"""What near and recent mean, for every part that reads the map."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class MapConfig:
    keyframe_step: float = 0.07
    """Share of the scene's depth. Views this far apart are one keyframe apart: enough parallax, and patches hold."""
    keyframe_turn: float = math.radians(12)
    """The same for turning: about a fifth of an ordinary view."""
    recent: int = 15
    """Keyframes. Those older than this are from an earlier visit."""
    bend_range: float = 1.5
    """Log depth from a view's median, beyond which its bend goes no further."""
    depth_noise: float = 0.08
    """The network's error in log depth, until it has been measured."""
    readout_noise: float = 0.02
    """Seconds. Before any image, the shutter is taken to be global, give or take what a rolling one takes."""
    contradicting: float = 0.09
    """Of log focal length. Real calibrations are within 3% of what the images make of them, and 8% of a young map."""


MAP = MapConfig()
