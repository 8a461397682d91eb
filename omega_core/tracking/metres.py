"""Why output is not in metres yet, or why its metres are in doubt."""

from typing import NamedTuple

import numpy as np

from omega_core.geometry.imu import GRAVITY
from omega_core.map.snapshot import Segment
from omega_core.map.trust import UNEXPLAINED, Trust
from omega_core.stamps import SECOND
from omega_core.tracking.config import TRACKING
from omega_core.tracking.image import Image
from omega_core.tracking.sensors import Sensors


class Remark(NamedTuple):
    reason: str = ""
    degrades: bool = False
    """If not, the output is right as far as it claims, and the reason is only news."""


def remark(image: Image, about: Segment, trust: Trust, sensors: Sensors) -> Remark:
    """A sensor's fault degrades the output only if the metres wait for that sensor, or rest on it alone."""
    if trust.disagreement:
        return Remark(trust.disagreement, not trust.outvoted)
    if trust.imu_fault == UNEXPLAINED:
        return Remark(UNEXPLAINED, True)
    if trust.odometry_axes is False:
        return Remark("odometry moves along other axes than the camera: is its mount for the optical frame?", True)
    fresh = abs(image.stamp - trust.hinted_at) < TRACKING.silence * SECOND
    faults = {
        "odom": sensors.unusable.get("odom") or _silence("odometry", sensors.odometry.nearest(image.stamp), image),
        "imu": sensors.unusable.get("imu") or _imu_fault(image, trust, sensors),
        "depth_hint": sensors.unusable.get("depth_hint") or trust.hint_fault * fresh,
    }
    if about.scale_source == "depth_hint" and trust.hint_fault and fresh:
        return Remark(trust.hint_fault, True)
    if fault := "; ".join(filter(None, faults.values())):
        return Remark(fault, not about.scale_source)
    waits = "" if about.scale_source else ", or ".join(_awaited(image, sensors))
    return Remark(waits and f"not in metres yet: waiting for {waits}")


def _silence(name: str, nearest: int | None, image: Image) -> str:
    if nearest is None or abs(seconds := (nearest - image.stamp) / SECOND) < TRACKING.silence:
        return ""
    return f"the nearest stamp of {name} is {seconds:+.1f} s from the image's: is it on another clock, or silent?"


def _force(image: Image, sensors: Sensors) -> float | None:
    """The accelerometer's mean over the last second, in g."""
    mean = sensors.imu.mean(image.stamp - SECOND, image.stamp)
    return None if mean is None else float(np.linalg.norm(mean[3:])) / GRAVITY


def _imu_fault(image: Image, trust: Trust, sensors: Sensors) -> str:
    if not len(sensors.imu):
        return ""
    if fault := _silence("the IMU", sensors.imu.nearest(image.stamp), image) or trust.imu_fault:
        return fault
    force = None if trust.biases[3:].any() else _force(image, sensors)
    if not force or 1 / 3 < force < 3:
        return ""
    return (
        f"the IMU's accelerations average {force * GRAVITY:.3g}, not 9.81: they must be in m/s², with gravity left in"
    )


def _awaited(image: Image, sensors: Sensors) -> list[str]:
    gap, gyro_alone = sensors.odometry.gap(image.stamp) / SECOND, len(sensors.imu) and _force(image, sensors) == 0
    seldom = f" (it comes at only {1 / gap:.1f} Hz)" if gap > TRACKING.steady_motion[1] else ""
    offered = {
        f"the camera to travel as odometry says{seldom}": len(sensors.odometry),
        "the IMU to feel the camera speed up or slow down": len(sensors.imu) and not gyro_alone,
        "a depth hint within 50 ms of an image": sensors.hinted,
        "a tenth of the view to be floor": image.floor or sensors.camera_height,
    }
    waits = [wait for wait, is_offered in offered.items() if is_offered]
    return waits or ["a source of scale: a gyro alone gives none"] * bool(gyro_alone)
