"""The actions that a policy is taught: from a bag's commands to the table beside an episode's registers."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from omega_core.errors import OmegaError
from omega_core.io.tables import format_stamp

FILE_NAME = "actions.txt"
TYPES = (
    "geometry_msgs/msg/Twist",
    "geometry_msgs/msg/TwistStamped",
    "sensor_msgs/msg/JointState",
    "std_msgs/msg/Float64MultiArray",
)


def table(stamped: Iterable[tuple[int, Any]], topic: str) -> str:
    """A comment that names the columns, then a stamp and an action on each line."""
    names: list[str] = []
    lines = []
    for stamp, message in stamped:
        action = _named(message)
        names = names or list(action)
        if not action or list(action) != names or not np.isfinite(list(action.values())).all():
            raise OmegaError(f"{topic} at {format_stamp(stamp)} holds {action}, not finite numbers for {names}")
        lines.append(" ".join([format_stamp(stamp), *(repr(float(value)) for value in action.values())]))
    if not lines:
        raise OmegaError(f"{topic} has no messages")
    return "\n".join([" ".join(["# stamp", *names]), *lines, ""])


def _named(message: Any) -> dict[str, float]:
    if hasattr(message, "position"):  # publishers list joints in any order
        return dict(sorted(zip(message.name, message.position, strict=False)))
    if hasattr(message, "data"):
        return {f"data[{index}]": value for index, value in enumerate(message.data)}
    twist = getattr(message, "twist", message)
    return {f"{part}.{axis}": getattr(getattr(twist, part), axis) for part in ("linear", "angular") for axis in "xyz"}
