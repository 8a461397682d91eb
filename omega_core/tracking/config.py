"""The thresholds of tracking. Pixels are those of the rectified view, which has about 640 by 480."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class TrackingConfig:
    # Corners and flow
    cell: int = 26
    """Pixels. One landmark is followed in each square of this side, which spreads them and bounds their number."""
    weakest_corner: float = 6e-5
    """Least eigenvalue of the gradients, as OpenCV scales it. Sensor noise on a bare wall stays below it."""
    blank_contrast: float = 2.0
    """Grey levels. Noise and vignetting stay below this in a thumbnail; the edge of any object is above it."""
    blank_share: float = 0.005
    """Of a thumbnail's pixels. With no more than this standing out, the image is blank."""
    stretch: float = 6.0
    """Pixels. If the expected flow varies by more, the earlier image is warped first, so that its windows fit."""
    misled: float = 0.3
    """Share of the flow that may fail, or else that is tried again close by: a mover misleads the coarse levels."""
    flow_noise: float = 0.5
    """Pixels that one step of flow adds to a sighting's noise."""
    flow_slide: float = 4.0
    """Flow multiplies a sighting's variance, which is large along an edge, by this."""
    drift_limit: float = 6.0
    """Square pixels. A landmark that only flow has held, through blur, is let go at this variance."""

    stuck: tuple[float, float, float] = (0.2, 1.5, 0.08)
    """Pixels of flow that are none, and that are clearly some; and the share with none that distance cannot explain."""
    unmasked: int = 2
    """Keyframes, up to which such corners are dropped. Later they are masked, or are the world behind a mover."""
    look_back: float = 0.2
    """Seconds before a keyframe at which its new corners are sought, to see whether they move with the world."""

    # Flicker
    flicker: tuple[float, float] = (0.05, 0.12)
    """Of log gain: the typical change in a row, or a column, between two looks, from which bands are taken out.
    Doors and walls that pan by change columns too."""
    flicker_weight: float = 0.3
    """Of the newest look in a running mean, since a long edge that passes looks alike, once."""
    flicker_interval: float = 0.09
    """Seconds between looks."""
    flicker_memory: float = 2.0
    """Seconds for which they are then taken out, since in a dark or busy view they do not always show."""
    flicker_gains: tuple[float, float] = (0.4, 3.0)
    lit: tuple[float, float] = (12.0, 245.0)
    """Grey levels between which a pixel shows the light's gain."""

    # Patches
    pixel_noise: float = 0.4
    """Pixels. What remains for a perfect match: lens model, rolling shutter and depth edges."""
    followed_match: float = 0.7
    """Correlation that confirms a landmark which the flow led to."""
    projected_match: float = 0.85
    """The same for one that was only projected, and so has no other evidence."""
    patch_reach: float = 5.0
    """Pixels, a patch's radius. One that slides farther has found something else."""
    patch_areas: tuple[float, float] = (0.3, 4.0)
    """How much smaller and larger than in its host a patch can look and still be matched."""
    neighbours: int = 6
    """Keyframes whose landmarks are looked for again."""
    retried: int = 120
    """Landmarks that are looked for again on each frame, to bound its time."""
    crowded: int = 200
    """Landmarks. With more in a frame, only the oldest is kept of those that have drifted together..."""
    thinning: float = 0.4
    """...into a square of this share of a cell. Whole cells would end a seventh of the tracks at each frame."""

    # The pose
    inlier: float = 3.0
    """Standard deviations."""
    fewest: int = 10
    """Landmarks from which a pose is fitted at all."""
    proven_votes: int = 9
    """Between two poses, a landmark that two keyframes have seen has so many votes more than a new one."""
    clean_fit: float = 0.9
    """Share of the sightings that must agree with a fit, or else one that stays close to the seed is tried too."""
    good_fit: float = 0.7
    """The same for RANSAC."""
    far_seed: float = 1.5
    """Keyframes from the pose that it led to, at which that pose is tried as a seed too."""
    good_seed: float = 0.4
    """Share of the last frame's landmarks that a seed must keep for no other seed to be tried."""
    consensus: float = 4.0
    """Pixels, for RANSAC on flow."""
    epipolar: float = 0.7
    """Pixels, for RANSAC on two views."""
    clearly_better: float = 2.0
    """Factor of median error by which the two views' pose must win, since with no parallax it is arbitrary."""
    wrong_depths: float = 30.0
    """The factor on the landmarks' noise once it has won: enough that their depths pull the pose nowhere."""
    longest_coast: float = 8.0
    """Frame intervals over which constant velocity is still a useful guess."""
    steady_motion: tuple[float, float] = (0.001, 0.25)
    """Seconds between frames, within which their step tells how the camera moved while its shutter rolled."""
    glances: int = 3
    """Frames in a row that may be placed by flow alone, at a third of the cost."""
    glance_reach: float = 0.45
    """Keyframes from the last verified frame, within which flow alone does not drift."""
    glanced: int = 120
    """Landmarks that a glance follows."""

    # When a frame becomes a keyframe
    covering: float = 0.3
    """Share of a frame's landmarks that a keyframe near it must hold, to stand in for it."""
    fading: float = 0.6
    """Share of that keyframe's landmarks. With fewer left, new ones are needed..."""
    fading_step: float = 0.3
    """...once the frame is this many keyframes away..."""
    starved: int = 40
    """...or at once, below this many landmarks."""
    guessed_residual: float = 1.0
    """Pixels. A first keyframe whose guessed depths miss by more counts as fading too."""
    crowd: int = 4
    """Keyframes around a view. With these and `plenty` of landmarks it gets no other: a known place stops growing."""
    plenty: int = 90

    # How far to believe it
    backlog: int = 4
    """Keyframes that await the mapper. With so many, the pose rests on old and unadjusted landmarks, and drifts."""
    fewest_sure: int = 45
    """Landmarks, below which a pose is degraded."""
    largest_residual: float = 2.5
    """Pixels of median reprojection error, above which it is."""
    largest_noise: float = 0.0075
    """Its fitted standard deviation as a share of the scene's depth, above which it is."""
    probation: int = 2
    """Sound poses that stay degraded after a doubtful one, since they are built on it."""
    optimism: float = 4.5
    """How much larger real errors are than the fit believes, because neighbouring landmarks err together."""
    least_misfit: float = 0.05
    """Of the assumed noise. A frame that repeats the last fits perfectly, and is no better placed for it."""
    focal_guessed: float = 0.03
    """Standard deviation of the log focal length, above which it is a guess."""
    scale_noise: float = 0.04
    """Of the metric scale, as a share. Odometry's position also walks by this many metres over one."""

    # The wheels and the IMU
    agreement_interval: float = 0.09
    """Seconds between comparisons of the path with theirs..."""
    agreement_marks: int = 21
    """...over up to this many of those."""
    agreement_again: float = 1.0
    """Seconds for which they must agree again."""
    turn_miss: tuple[float, float] = (math.radians(4), 0.15)
    """By which a turn may differ: this, plus a share of the turn."""
    shift_miss: tuple[float, float, float] = (0.02, 0.015, 0.2)
    """The same for a shift: metres, plus shares of the scene's depth and of the shift."""
    unseen_travel: tuple[float, float] = (0.1, 300.0)
    """With no scale yet: the metres that may go unseen, and the most that a scene is taken to be deep."""
    heading_drift: tuple[float, float, float] = (0.0, 0.03, 0.015)
    """Radians that are allowed on top for wheels, by powers of the root of the metres."""
    gyro_drift: float = 0.01
    """Radians a second that are allowed on top, for its bias."""
    silence: float = 1.5
    """Seconds from an image to a sensor's nearest stamp, at which that is reported."""
    levelling_times: tuple[float, ...] = (0.5, 0.1, 0.02)
    """Seconds over which the accelerometer is averaged at the first frame: the longest that it has."""
    at_rest: tuple[float, float] = (0.2, 0.05)
    """Its mean is up if the gyro's is below this many rad/s, and its length within this share of gravity."""
    upright: float = math.radians(50)
    """It is taken on trust only within this angle of the picture's own up."""
    eager: tuple[float, float, int] = (0.25, 0.04, 30)
    """With an IMU, keyframes first come every so many seconds and keyframes' steps, until there are so many."""
    velocity_time: float = 0.6
    """Seconds before the last sound pose, over which the velocity is measured to carry it on..."""
    longest_carry: float = 1.6
    """...for at most this long: a second, and the doubtful frames around it."""
    carried_shift: tuple[float, ...] = (0.02, 0.05, 0.05)
    """Its noise then, in metres, by powers of the seconds."""
    carried_turn: tuple[float, ...] = (0.005, 0.005)
    repeating: float = 0.15
    """Seconds for which a driver may repeat a picture..."""
    frozen_motion: tuple[float, float] = (0.01, 0.02)
    """...after which it is frozen if the camera has moved by this many metres or radians..."""
    sudden_stop: float = 0.05
    """...and doubtful, with no sensor to ask, if it was moving by this share of the depth, or radians, a second."""

    # Recovery
    fewest_corners: int = 25
    """To begin a map on."""
    candidates: int = 2
    """Places that look most like a lost frame, and are tried."""
    features: tuple[int, float] = (1200, 0.6)
    """The most that are kept, and the size at which they are sought. SIFT doubles the image, so little is lost."""
    weakest_feature: float = 0.015
    """SIFT's contrast threshold: under half the usual, for dim rooms."""
    match_ratio: float = 0.85
    """Lowe's ratio of the best descriptor distance to the runner-up's."""
    match_consensus: float = 6.0
    """Pixels, for RANSAC on matches, whose points have only the network's depth."""
    convincing_matches: int = 25
    """Matches, or landmarks, that place a lost frame."""
    gap: float = 0.3
    """Seconds without a new pose, after which it takes `fewest_sure` landmarks to carry the path on..."""
    gap_share: float = 0.25
    """...and this share of those that were held, unless the whole view agrees."""
    convincing_overlap: float = 0.2
    """Share of its depth that must agree with the other view's, where landmarks do not confirm it."""
    convincing_resemblance: float = 0.75
    """Of the whole view, since landmarks alone also fit a tiled floor one tile off."""
    overlap_gap: float = 0.1
    """Log depth within which two views agree."""
    resemblance_gap: float = 0.15
    """The same between visits, whose depths were corrected by other landmarks."""
    fewest_shared: int = 50
    """Pixels of depth that two views must share to be compared."""
    unverified_step: float = 0.05
    """Share of the scene's depth: the standard deviation of a pose that no landmark confirms."""
    unverified_turn: float = math.radians(3)
    hint_reach: float = 6.0
    """Keyframes from a pose that the user gave, within which places are tried: about 70 degrees, or a metre indoors."""
    hint_life: int = 10
    """New keyframes after which the camera has left that pose."""
    patience: float = 1.0
    """Seconds of loss, with at least `attempts` tries on frames that show something, before beginning again."""
    attempts: int = 4
    catch_up: int = 12
    """Frames, of those that came while the network was busy, that are placed after a recovery.
    After a second, steps of a fifth of that are too wide for a first keyframe."""
    changed_shade: float = 8.0
    """Grey levels. With no pose, the view has changed once `changed_share` of a thumbnail has by this much."""
    changed_share: float = 0.03


TRACKING = TrackingConfig()
