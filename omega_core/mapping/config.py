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
    miss_margin: float = 20.0
    """Pixels from the border, within which a landmark that is not found is not blamed."""
    slant_reach: float = 8.0
    """Pixels to each side over which a landmark's surface is measured: a little more than its patch."""
    steepest_slant: float = 0.015
    """Log depth per pixel. Anything steeper is an edge."""
    level_views: int = 6
    """Keyframes whose edges may be asked whether the floor in the first one was level."""
    passing: int = 60
    """Keyframes of its own that a run keeps, to follow the camera by, while it only localises in a loaded map."""

    # What does not move with the world
    mover_miss: tuple[float, float, float] = (2.0, 3.0, 0.3)
    """By which a still corner may miss its epipolar line: pixels, plus multiples of the landmarks' median and of its
    parallax..."""
    nearer: float = 4.0
    """...between infinity and this many times nearer than its neighbours."""
    fewest_moving: int = 12
    """Corners. Fewer are failures of the flow, or too few to drag a pose."""
    mover_neighbours: int = 8
    mover_share: float = 0.45
    """Of those around a corner. With so many moving it is left out, and with half as many if it moves too."""
    mover_search: tuple[int, int, int, float] = (5, 4, 13, 0.8)
    """Corners that the flow lost and that are sought everywhere; by how much the images are shrunk for that; the side
    of a patch there; and the correlation at which it is found."""
    mover_body: tuple[float, float] = (0.1, 0.15)
    """Of corners that flow as one: the share that must move for all to count as moving, and that may be landmarks."""
    suspects: tuple[int, float] = (2, 30.0)
    """No landmark is made where so many corners that have moved lie within so many pixels..."""
    mover_memory: float = 2.0
    """...until they have been still for this many seconds."""
    most_missing: float = 0.4
    """Share of the landmarks that the flow may fail on, for its failing on new corners to mean something."""
    fixed_texture: float = 2.0
    """Grey levels per pixel, at half size, from which a surface can be seen to stay or to move."""
    fixed_likeness: float = 0.9
    """Correlation at the same pixels of two keyframes, above which it has stayed..."""
    fixed_margin: float = 0.3
    """...if that beats by this much what the camera's motion explains..."""
    fixed_depths: tuple[float, ...] = (8.0, 2.5, 1.4, 1.0, 0.65, 0.4)
    """...at these shares of the scene's depth."""
    fixed_proven: float = 0.25
    """Share of a cluster of pixels that have stayed, of which that must hold."""
    changed_likeness: float = 0.5
    fixed_votes: tuple[int, int] = (3, 5)
    """Keyframes that make a pixel fixed, and the most that it remembers."""
    fixed_areas: tuple[float, float] = (0.002, 0.03)
    """Shares of the view: the least that is masked, and what one keyframe is enough for."""
    calm_shade: float = 8.0
    calm: int = 5
    """Keyframes for which a bare surface must keep its shade within so many grey levels, to belong to a fixed part."""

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
    sideways_readout: float = 0.001
    """Seconds, the noise of the readout along the long side. Sensors are read along their short one."""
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
    converged: float = 0.04
    """Pixels. Once a step moves no keyframe's view by more, those beyond `steps` are left out."""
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
    suspect_pull: float = 0.035
    """Of log focal length. Images that pull at it by this much are asked alone."""
    unproven: int = 20
    """Keyframes, up to which they are asked anyway: a young map bends to a wrong one, and hardly pulls."""
    clear_pull: float = 3.0
    """Standard deviations by which they must contradict it, for it to be dropped..."""
    better_fit: tuple[float, float] = (0.9, 0.78)
    """...and the share of their loss that may then be left. The network's depth pulls too, with no such gain..."""
    least_turn: float = math.radians(8)
    """...and with less turning than this, only a wrong distortion tells a wrong focal length from a wrong map."""
    least_views: int = 6
    """The same for keyframes: any lens can be made to fit a few."""
    first_trial: int = 3
    """Keyframes, from which they may."""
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
    scale_miss: float = 0.2
    """Of log scale, by which two sources may differ beyond their noise, and still agree."""
    lasting: int = 8
    """Readings, of those polled, by which one source overrules the scale that it gave before."""
    longest_slip: float = 4.0
    """Seconds that it must also wait, if it had borne that scale out by as many."""
    depth_reading_noise: float = 0.04
    """Of one reading of log scale from a hint or the floor."""
    hint_miss: float = 0.3
    """Of log scale, by which one such reading may differ from a metric map, and still count."""
    hint_range: tuple[float, float] = (0.05, 120.0)
    """Metres, of a hint's median. Millimetres taken for metres, or the reverse, fall outside."""
    up_reading_noise: float = math.radians(1)
    lean: float = math.radians(0.3)
    """Of the map, that is then corrected."""
    pose_noise: tuple[float, float] = (0.0001, 0.0003)
    """Between two adjusted keyframes: as a share of the scene's depth, and in radians..."""
    step_noise: float = 0.002
    """...and as a share of the step."""
    robust_link: float = 2.0
    """Standard deviations at which a step of the wheels or of the IMU counts half."""

    # Wheels
    wheel_reading_noise: float = 0.02
    """Of one reading of log scale, however long its step."""
    wheel_noise: tuple[float, float] = (0.002, 0.003)
    """Metres and radians, of any step: stamps and the mount are not exact."""
    wheel_walk: tuple[float, float] = (0.01, 0.02)
    """What is added over a metre, and over a metre or a radian."""
    wheel_curve: float = 0.03
    """Radians a metre. Unequal wheels bend every step the same way, so this is a few times what they do."""
    least_baseline: tuple[float, float] = (0.02, 0.01)
    """Of a step that is read, as a share of the scene's depth and in metres."""
    tilted: float = math.radians(8)
    """By which its up may differ from what it gave at first, and still count..."""
    first_ups: int = 5
    """...which is over this many keyframes."""
    sparse_reach: int = 3
    """Keyframes that a step spans when odometry comes seldom, or when single steps are too short to tell."""
    same_course: float = 0.9
    """Cosine between odometry's steps and the camera's, if they have the same axes."""
    clear_course: float = 0.04
    """Share of the scene's depth. A shorter step, as in a turn on the spot, may be seen to go any way."""

    # The IMU. Its noise is that of a cheap one, shaken by motors.
    gyro_noise: float = 3e-4
    """Radians over a second..."""
    gyro_gain_noise: float = 0.002
    """...and as a share of the turn."""
    accelerometer_noise: float = 0.01
    """Metres per second over a second."""
    bias_noise: tuple[float, float] = (0.1, 0.2)
    """Of each one's bias, before any image: rad/s and m/s²."""
    bias_walk: tuple[float, float] = (1e-4, 2e-3)
    """The same over a second."""
    unseen_turn: float = 1.0
    """Radians, by the square of the seconds in a gap between samples..."""
    unseen_push: float = 10.0
    """...and metres per second."""
    inertial_hold: tuple[float, ...] = (100.0, 0.002, 0.03, 0.005, 1e-6)
    """How far a bundle may move what the last fit found: velocities, each bias, the tilt and the unit."""
    delay_noise: float = 0.03
    """Seconds between the IMU's stamps and the camera's, before any image..."""
    longest_delay: float = 0.2
    """...and at most."""
    largest_bias: float = 0.25
    """Of a gyro, in rad/s. More would let a steady turn about a wrong axis pass."""
    longest_span: float = 5.0
    """Seconds between two keyframes, beyond which the IMU says nothing useful."""
    stale_span: tuple[float, float] = (0.001, 0.005)
    """Seconds of delay, and radians of bias, by which a span may be out before it is added up again."""
    fitted: int = 100
    """The newest keyframes, to which it is fitted."""
    fewest_spans: int = 4
    least_travel: float = 0.06
    """Share of the scene's depth. Before that, parallax has not tied the landmarks' depths to the path."""
    gyro_miss: tuple[float, float] = (0.002, 0.1)
    """Radians, and share of the turn, by which it may miss a step beyond its noise..."""
    gyro_agreeing: float = 0.7
    """...in all but this share of the steps."""
    gravity_miss: float = 0.3
    """Share of gravity by which the mean acceleration may differ from it."""
    largest_misfit: float = 10.0
    """Standard deviations by which a fit's steps may miss, typically."""
    scene_metres: tuple[float, float] = (0.1, 200.0)
    """The depths that a scene may have."""
    clear_scale: float = 0.15
    """Standard error of log scale, at which a fit's velocities and sign mean something."""
    sure_up: float = math.radians(3)


MAPPING = MappingConfig()
