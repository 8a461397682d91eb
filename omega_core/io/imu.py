"""An IMU's samples from a message or a file, and its mount from a file."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from omega_core.errors import OmegaError
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import is_rotation
from omega_core.io import tables
from omega_core.stamps import SECOND

IMU_TYPE = "sensor_msgs/msg/Imu"
LONGEST_LEVER = 10.0
"""Metres from an IMU to its camera. Millimetres taken for metres are usually more."""


def decode_imu(message: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Rate and acceleration. A covariance that begins with -1 says that there is no such measurement."""
    if message.angular_velocity_covariance[0] == -1:
        raise OmegaError("the IMU gives no angular velocity: use the topic that unites its gyro and accelerometer")
    rate, force = (
        np.array([each.x, each.y, each.z]) for each in (message.angular_velocity, message.linear_acceleration)
    )
    return rate, None if message.linear_acceleration_covariance[0] == -1 else force


def read_imu(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """EuRoC's columns, as stamps (N,) and samples (N, 6). Stamps may be in seconds, and a gyro may come alone."""
    rows = list(tables.rows(path))
    if len(rows) < 2:
        raise OmegaError(f"{path} holds no samples")
    for where, fields in rows:
        if len(fields) not in (4, 7) or len(fields) != len(rows[0][1]):
            raise OmegaError(
                f"{where}: expected a stamp, three rates and three accelerations, not {len(fields)} numbers"
            )
    table = np.array([tables.numbers(where, fields) for where, fields in rows])
    unit = SECOND if np.ptp(table[:, 0]) < len(rows) else 1  # no IMU is slower than 1 Hz
    stamps = np.array([tables.parse_stamp(where, fields[0], unit) for where, fields in rows])
    if 2 * len(np.unique(stamps)) < len(stamps):
        raise OmegaError(f"{path}: most stamps repeat: has a spreadsheet rounded them?")
    return stamps, np.pad(table[:, 1:], ((0, 0), (0, 7 - table.shape[1])))


def read_mount(path: Path) -> np.ndarray:
    values = [value for where, fields in tables.rows(path) for value in tables.numbers(where, fields)]
    return as_mount(values, str(path))


def as_mount(values: list[float], name: str) -> np.ndarray:
    """A 4x4 rigid transform in metres. Its last row may be left out."""
    if len(values) not in (12, 16) or values[12:] not in ([], [0, 0, 0, 1]) or not np.isfinite(values).all():
        raise OmegaError(f"{name} must hold a 4x4 matrix, row by row, whose last row is 0 0 0 1")
    rows = np.reshape(values[:12], (3, 4))
    if not is_rotation(rows[:, :3]):
        raise OmegaError(f"{name}: the first three rows and columns are not a rotation")
    if (lever := math.hypot(*rows[:, 3])) > LONGEST_LEVER:
        raise OmegaError(f"{name} puts the IMU {lever:.0f} m from the camera: it must be in metres")
    return tf.tidied(tf.compose(rows[:, :3], rows[:, 3]))
