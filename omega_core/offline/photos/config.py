"""The thresholds for sets of photographs. Pixels are those of a photograph at `long_side`."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class PhotosConfig:
    # What is a set
    always_a_set: int = 60
    """Images in a folder. With more, it is a sequence if flow can follow them in the order of their names..."""
    followed: float = 0.6
    """...that is, this share of the corners, in most of the pairs tried."""
    sparse: float = 0.5
    """Seconds. Listed frames that are this far apart are photographs, whose stamps only give an order."""

    # Matching
    long_side: int = 1600
    features: int = 4000
    cells: int = 8
    """Along the long side. The features are shared out among them."""
    weakest_feature: float = 0.005
    """SIFT's contrast threshold: an eighth of the usual, for plain objects. A cell takes weak features last."""
    coarse: int = 500
    """The largest features, by which every pair is compared."""
    partners: int = 10
    """The photographs that each is then matched with in full."""
    epipolar: float = 2.0
    """Pixels. It allows for a lens that is not known yet."""
    fewest_matches: int = 15

    # Placing
    reprojection: float = 3.0
    """Pixels within which a point fits a feature."""
    seeking: float = 8.0
    """The same for a new camera, before its lens has been adjusted."""
    first_angle: float = math.radians(6)
    """Median parallax beyond which a first pair is no better."""
    least_angle: float = math.radians(1.5)
    """Between a point's rays."""
    fewest_points: int = 25
    """That place a photograph."""
    least_share: float = 0.25
    """Of the points that it matches. A repeated window or a symmetry explains fewer."""
    least_tie: float = 0.3
    """Share of the matches that two photographs have with their best partners, for one to place the other."""
    same_turn: float = math.radians(5)
    """Within which a pose from two views must agree with one from the network's depth."""
    same_course: float = math.radians(20)
    """The same for the direction of travel."""
    witnesses: int = 2
    """Other photographs with which each must share `fewest_matches` points."""
    zooms: tuple[float, ...] = (1.0, 0.7, 1.4, 2.0)
    """Tried on a lens about which nothing is known."""
    checked_pairs: int = 12
    """The best first pairs, among which one that the network's depth agrees with is preferred."""
    attempts: int = 3
    """First pairs, while under half of the photographs have been placed."""
    growth: float = 1.2
    """The factor of photographs after which everything is adjusted again."""
    feature_noise: float = 0.5
    """Pixels."""
    calibration_noise: float = 1e-4
    """Of a calibration's log focal length. It is held: between close views, a rolling shutter would pass for a zoom."""
    exif_noise: float = 0.05
    """Of a log focal length from EXIF, which is rounded and ignores focus."""


PHOTOS = PhotosConfig()
