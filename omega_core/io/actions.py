"""A policy's actions and the robot's state: from a bag's messages to the tables beside an episode's registers."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from omega_core.errors import OmegaError
from omega_core.io.tables import format_stamp

FILE_NAME, STATE_FILE_NAME = "actions.txt", "state.txt"
TYPES = (
    "geometry_msgs/msg/Twist",
    "geometry_msgs/msg/TwistStamped",
    "sensor_msgs/msg/JointState",
    "std_msgs/msg/Float64MultiArray",
)
STATE_TYPES = (*TYPES, "nav_msgs/msg/Odometry")


def table(stamped: Iterable[tuple[int, Any]], topic: str) -> str:
    """A comment that names the columns, then a stamp and an action on each line."""
    names: list[str] = []
    lines = []
    for stamp, message in stamped:
        action = named(message)
        names = names or list(action)
        if not action or list(action) != names or not np.isfinite(list(action.values())).all():
            raise OmegaError(f"{topic} at {format_stamp(stamp)} holds {action}, not finite numbers for {names}")
        lines.append(" ".join([format_stamp(stamp), *(repr(float(value)) for value in action.values())]))
    if not lines:
        raise OmegaError(f"{topic} has no messages")
    return "\n".join([" ".join(["# stamp", *names]), *lines, ""])


def named(message: Any) -> dict[str, float]:
    """Of odometry, only the velocity: a policy should not depend on where the robot was switched on."""
    if hasattr(message, "position"):  # publishers list joints in any order
        return dict(sorted(zip(message.name, message.position, strict=False)))
    if hasattr(message, "data"):
        return {f"data[{index}]": value for index, value in enumerate(message.data)}
    twist = message
    while hasattr(twist, "twist"):
        twist = twist.twist
    return {f"{part}.{axis}": getattr(getattr(twist, part), axis) for part in ("linear", "angular") for axis in "xyz"}
