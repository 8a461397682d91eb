"""What the wheels and the IMU add to a bundle."""

from collections.abc import Sequence

import numpy as np

from omega_core.map.keyframe import Keyframe, up_by_imu
from omega_core.map.snapshot import Snapshot
from omega_core.mapping import inertial, wheels
from omega_core.mapping.config import MAPPING
from omega_core.mapping.links import Links
from omega_core.mapping.residuals import OWN


class MotionResiduals:
    """Of the sensors that the images have vouched for. Until the unit is the metre, only a gyro has a say."""

    def __init__(self, snapshot: Snapshot, keyframes: Sequence[Keyframe], moving: int) -> None:
        trust, newest, self._moving = snapshot.trust, max(keyframes, key=lambda keyframe: keyframe.id), moving
        metric = bool(snapshot.segments[newest.segment].scale_source)
        self._steps = wheels.Steps(keyframes if metric and trust.odometry_axes and trust.believes("odom") else ())
        order = {keyframe.id: index for index, keyframe in enumerate(snapshot.members(newest.segment))}
        places = np.array([order[keyframe.id] for keyframe in keyframes])
        self._gripping = self._steps.grip(1.0, True) & (places[self._steps.b] - places[self._steps.a] == 1)
        self._chain = inertial.InertialChain(keyframes if trust.gyro else (), moving)
        up = up_by_imu(keyframes) if self._chain and metric and trust.believes("imu") else None
        self._pushing = up is not None
        self._start = self._state = inertial.InertialState.of(keyframes, np.eye(3)[2] if up is None else up, 1.0)

    @property
    def knows_metres(self) -> bool:
        return self._pushing or 2 * int(self._gripping.sum()) > self._moving

    def linearised(self, poses: np.ndarray) -> Links:
        links = Links(self._moving, OWN, self._chain.size if self._chain else 0)
        if self._gripping.any():
            self._steps.add_to(links, poses, self._gripping)
        if self._chain:
            self._chain.add_turns(links, poses, self._state)
            if self._pushing:
                self._chain.add_pushes(links, poses, self._state)
            inertial.add_priors(links, self._state, self._start.biases, MAPPING.inertial_hold)
        return links

    def step(self, more: np.ndarray) -> None:
        """The velocities, biases and tilt move with the poses."""
        if self._chain:
            self._state = self._state.stepped(more)
