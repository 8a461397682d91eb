"""The thresholds of dense depth, the fused cloud, the floor and the grid."""

import math
from dataclasses import dataclass
from typing import NamedTuple


class Pass(NamedTuple):
    """One stage of a sweep."""

    cells: float
    """Along each side of a square view."""
    reach: float
    """Log depth to each side of the guess."""
    steps: int


@dataclass(frozen=True)
class DenseConfig:
    # What is published
    unit_confidence: float = 0.2
    """The relative error of depth with a confidence of 1. The network is trained so, and the sweep's is stated so."""
    noisiest: float = 0.133
    """Expected relative error, beyond which depth is withheld."""
    worst_share: float = 0.1
    """The least certain part of a view that has been swept, which is withheld too: its errors have a long tail..."""
    good_enough: float = 0.07
    """...unless they are expected to be this small."""
    flying_edge: float = 0.12
    """Change of log depth across three pixels of 256, beyond which a pixel hangs between two surfaces."""

    # Choosing other views
    forward: float = 0.4
    """What a step along the view is worth in parallax, against one to the side."""
    off_aim: float = 0.25
    """Radians by which a view may look elsewhere, at the same cost as a baseline that is off by a factor of e."""

    # The sweep
    sweep: tuple[Pass, ...] = (Pass(28, 0.6, 17), Pass(55, 0.12, 11))
    sources: tuple[tuple[float, int], ...] = ((0.06, 3), (0.18, 1))
    """Baselines in scene depths, each with how many keyframes a frame is matched against at about that one."""
    final_sweep: tuple[Pass, ...] = (Pass(28, 0.4, 13), Pass(55, 0.12, 11), Pass(110, 0.04, 7))
    """Once a recording has been adjusted whole, against earlier and later views alike."""
    final_sources: tuple[tuple[float, int], ...] = ((0.08, 4), (0.25, 3))
    shift_cells: float = 14.0
    """Along each side of a square view, at which the shutter and the distortion are worked out exactly."""
    least_cell: float = 3.0
    """Pixels of depth in a cell, without which a pass of that sweep is left out."""
    final_residual: float = 0.5
    """Pixels by which landmarks miss, after that adjustment."""
    final_noise: tuple[float, float] = (1.5, 0.02)
    """What the expected error is multiplied by, since the same pictures gave it; and the least that it then is."""
    window: int = 5
    """Pixels over which brightness and contrast are levelled."""
    grain: float = 4.0
    """Grey levels of contrast that may be only noise."""
    match_weight: float = 2.5
    """The log likelihood that a perfect match with one view gives a cell."""
    landmark_weight: float = 6.0
    """The same for a well-known landmark."""
    least_parallax: float = 14.0
    """Times the misalignment of two views, at which their match counts half. Depth is then 7% off."""
    unsteady: float = 0.125
    """Share of the turn during a rolling shutter's readout that a constant twist leaves unexplained."""
    sky_margin: float = 1.0
    """Log likelihood by which a place must fit better at infinity to get no depth."""

    # The correction of a guess
    cells: float = 55.0
    """Along each side of a square view, for the next three."""
    drift: float = 0.02
    """Of the error in log depth, from one cell to the next."""
    jump: float = 0.01
    """The chance that it begins afresh there, with no edge in the guess..."""
    edge: float = 0.1
    """...and the step in log depth at which it probably does."""
    doubt: float = 1.5
    """The scale of the error's distribution, which has long tails, over the expected error."""

    # Bending the network's depth to the landmarks
    well_known: float = 0.06
    """Noise of a landmark's log depth at which it counts half."""
    outlying: float = 0.2
    """Log depth between a landmark and the network at which it counts half: it is probably across an edge."""
    grid: int = 16
    """Cells of the correction across the view."""
    layer: float = 0.15
    """Log depth in one of its layers, so that it does not leak from a thing to what is behind."""
    layers: int = 24
    passes: tuple[tuple[float, float], ...] = ((4.0, 0.002), (1.0, 0.02))
    """A broad correction, then a local one: its reach in cells, and the weight of landmarks that it needs."""

    # Metres
    hint_noise: float = 0.02
    """Relative, of a depth sensor."""
    hint_samples: int = 3000
    """Of its pixels, which the rest of the view is bent to."""
    floor_pass: tuple[float, float, int] = (28, 0.3, 17)
    """The correction that takes level surfaces near the floor's height to the floor."""
    floor_sigmas: float = 2.0
    """Expected errors within which a surface may be the floor, and may move. A seat is further off than that."""
    floor_weight: float = 1.0
    """The log likelihood that it gives a cell."""

    # Fusion
    depth_width: int = 128
    """Pixels of depth that a keyframe keeps across its view..."""
    final_pixels: int = 2_000_000
    """...and those of a whole recording, if that gives each keyframe more."""
    farthest: float = 6.0
    """Median depths. Beyond this, depth is too coarse to keep."""
    vaguest: tuple[float, float] = (0.2, 0.08)
    """In a metric map, no point has more expected error than both: in metres, and in the map's median depths."""
    agreement: float = 0.02
    """Log depth within which two views see the same surface."""
    witnesses: int = 10
    """Other views that each is checked against."""
    baseline: float = 0.1
    """Share of the scene's depth at which a witness is best. From nearer, the network makes the same mistake."""
    alone: float = 0.08
    """Expected error up to which depth is kept where no witness can see."""
    clear_sigmas: float = 1.0
    """Expected errors short of its depth, up to which a view surely sees through..."""
    clear_margin: float = 0.02
    """...less this much log depth, for the poses."""
    doubts: tuple[float, float] = (1.0, 0.34)
    """What that does to a voxel, which goes at 1: if the view shows another colour there, and if it may only have
    missed a thin thing."""
    recoloured: float = 45.0
    """Grey levels by which a surface differs between keyframes if something else has taken its place."""
    changed_depth: float = 0.15
    """Log depth by which a place differs from the last view of it, if something has come or gone..."""
    changed_share: float = 0.004
    """...over this share of the view: a 25 cm box at 4 m."""
    unsettled: int = 12
    """The newest keyframes, which adjustment is still moving. They are fused again for each new cloud."""


@dataclass(frozen=True)
class GroundConfig:
    # Finding the floor without a mount
    slopes: tuple[float, ...] = (math.radians(45), math.radians(20), math.radians(12))
    """From up, within which a surface counts as level, as up is homed in on."""
    views: int = 150
    """Spread over the map, that are asked."""
    layer: float = 0.08
    """Share of the camera's height above it, within which a point is on the floor."""
    least_share: float = 0.15
    """Of all level surfaces, that the floor must have. What lies lower and has less is a reflection or an error."""
    fewest: int = 40
    """Samples of it."""

    # Obstacles
    lowest: tuple[float, float] = (0.05, 0.1)
    """In metres, and as a share of the camera's height: anything lower than both is within the error of the floor."""
    sigmas: float = 2.5
    """Expected errors by which an obstacle stands clear of the floor."""
    vaguest: float = 0.3
    """Metres of expected error, beyond which a point marks nothing."""
    smallest: float = 0.0006
    """Share of the view. A smaller speck is not believed."""
    rays: int = 128
    """Across the view, for a costmap."""
    scan_step: float = math.radians(0.5)
    scan_range: float = 5.0
    """Metres."""

    # The grid
    cell: float = 0.05
    """Metres. It grows with the voxels of a large map..."""
    most_cells: int = 3000
    """...and to keep within this many along a side."""
    support: int = 6
    """Voxels of that size in a cell and its eight neighbours, that make it occupied."""
    sight: float = 8.0
    """Metres to which one view shows the floor to be free."""


DENSE, GROUND = DenseConfig(), GroundConfig()
