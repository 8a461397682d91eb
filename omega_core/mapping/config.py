"""The thresholds of mapping."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class MappingConfig:
    # Keyframes
    awaiting: int = 8
    """The newest keyframes, which may still be given the depth of a frame after them..."""
    depth_reach: float = 1.5
    """...that is within this many keyframes."""
    depth_width: int = 128
    """Pixels of depth that a keyframe keeps across its view."""
    miss_margin: float = 20.0
    """Pixels from the border, within which a landmark that is not found is not blamed."""
    slant_reach: float = 8.0
    """Pixels to each side over which a landmark's surface is measured: a little more than its patch."""
    steepest_slant: float = 0.015
    """Log depth per pixel. Anything steeper is an edge."""
    passing: int = 60
    """Keyframes of its own that a run keeps, to follow the camera by, while it only localises in a loaded map."""

    # Bundle adjustment
    correlated: float = 3.0
    """A prior's noise over the network's measured error, since neighbouring landmarks err together."""
    bend_noise: tuple[float, ...] = (0.8, 0.4, 0.4, 0.4)
    """Of each term of a keyframe's bend but its scale, over that same error."""
    settled_parallax: float = math.radians(2)
    """Spread of a landmark's rays at which its depth is known well enough to measure the network's by."""
    depth_noise_memory: int = 3000
    """Sightings over which that measure is averaged."""
    least_depth_noise: float = 0.005
    """Of log depth: what the landmarks themselves are good to."""
    least_readout_noise: float = 0.002
    """Seconds. Adjustments share their sightings, so none may make the readout certain."""
    longest_move: float = 0.6
    """Share of its range that a landmark may move in one step, so that it stays in front."""
    farthest: float = 1000.0
    """Median ranges. A landmark this far away has no parallax left to lose."""
    longest_zoom: float = 0.15
    """The same for the log focal length and the distortion."""
    dense_solve: int = 60
    """Keyframes, up to which a dense solver is the faster."""
    unknown_depth: float = 0.5
    """Share of its range by which a landmark with neither prior nor parallax is uncertain."""
    damping: float = 0.1
    """Share of that vague knowledge that holds a landmark back in a step. All of it would stop the map from flexing."""
    robust: float = 1.5
    """Standard deviations at which a sighting counts half."""
    free: int = 10
    """Keyframes that a local adjustment moves."""
    held: int = 7
    """Those that it only listens to."""
    candidates: int = 40
    """The nearest keyframes, from which it chooses both."""
    steps: int = 3
    first_steps: int = 10
    """While a segment has fewer than `free` keyframes: the network's guess is all there was, and may be far off."""
    linked: int = 5
    """Landmarks that two keyframes share, if they are adjusted together."""
    tied: int = 8
    """Landmarks that a keyframe shares with older ones, if it may move. Otherwise it fixes origin and unit."""
    path_for_unit: float = 0.1
    """Share of the scene's depth. A path this long has as much say in the unit as the first keyframe's depth."""
    stretch: int = 500
    """Keyframes that the last adjustment moves at a time, to bound its memory..."""
    stretch_held: int = 50
    """...and others that it listens to."""
    last_steps: int = 8
    focal_noise: float = 0.3
    """Of the log focal length, before any image: views of 45 to 90 degrees."""
    radial_noise: float = 0.1
    """Of the radial distortion. A wide lens has about -0.3."""
    calibration_noise: float = 0.015
    """Of a calibration's log focal length. Real ones are off by this much, which doubles the drift of a drive."""
    focal_keyframes: int = 40
    """That move with the focal length, because held ones would hold the old one in place too."""
    focal_steps: int = 6
    focal_known: float = 0.01
    """Noise of the log focal length at which it is left alone."""
    focal_interval: int = 15
    """The most keyframes between two adjustments of a guessed one. A calibrated one waits for the map to double."""

    # Loops
    loop_cosine: float = 0.8
    """Between signatures, below which a place is not worth matching."""
    seek_interval: float = 0.5
    """Seconds between searches of a loaded map, while the camera is nowhere that it knows."""
    loop_landmarks: int = 40
    """Old landmarks that must confirm a loop. Sharing as many already means that tracking has found its way back."""
    loop_linked: int = 15
    """Landmarks shared with a keyframe, for that keyframe's to count as shared too."""
    loop_resemblance: float = 0.9
    """For a correction of over a keyframe's step. A true loop gets other chances; a false one ruins the map."""
    drift: float = 0.15
    """The most that tracking may plausibly have drifted, as a share of the path..."""
    drift_depth: float = 0.05
    """...plus this share of the scene's depth..."""
    drift_turn: float = math.radians(2)
    """...and in angle and log scale, by the root of the number of keyframes."""
    drift_scale: float = 0.06
    edge_noise: tuple[float, float, float] = (0.003, 0.002, 0.015)
    """Between keyframes that share 100 landmarks: share of the scene's depth, radians, and log scale."""
    weakest_edge: float = 3.0
    """Shared landmarks that consecutive keyframes count as, whatever they share."""
    loop_edge: float = 200.0
    """Those that a loop counts as."""

    # Metres
    polled: int = 12
    """The newest keyframes, which have a say in the scale."""
    sure_scale: float = 0.045
    """Standard error of log scale at which output becomes metric."""
    scale_drift: float = 0.015
    """Of log scale, that is then corrected."""
    depth_reading_noise: float = 0.04
    """Of one reading of log scale from a hint or the floor."""
    wheel_reading_noise: float = 0.03
    """Of one from odometry over a long baseline."""
    baseline_keyframes: int = 8
    """How far back that baseline may begin."""
    least_baseline: tuple[float, float] = (0.05, 0.02)
    """As a share of the scene's depth, and in metres. There is none at rest or while turning on the spot."""
    position_noise: tuple[float, float] = (0.003, 0.003)
    """At the ends of a baseline, in the same units."""
    slip: float = math.radians(10)
    """By which odometry may have turned otherwise than the camera, and still be read."""
    same_course: float = 0.9
    """Cosine between odometry's steps and the camera's, for its up to be believed."""


MAPPING = MappingConfig()
