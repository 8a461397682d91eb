"""Scans and grids as messages."""

import array

import numpy as np
from geometry_msgs.msg import Point
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header

from omega_core.dense.config import GROUND
from omega_core.dense.grid import Grid
from omega_core.dense.obstacles import Scan


def scan_message(header: Header, scan: Scan) -> LaserScan:
    return LaserScan(
        header=header,
        angle_min=scan.first,
        angle_max=scan.first + (len(scan.ranges) - 1) * GROUND.scan_step,
        angle_increment=GROUND.scan_step,
        range_max=GROUND.scan_range,
        ranges=array.array("f", scan.ranges.tobytes()),
    )


def grid_message(header: Header, grid: Grid | None) -> OccupancyGrid:
    """With no grid, one unknown cell: Nav2 cannot take an empty map."""
    grid = grid or Grid(np.full((1, 1), -1, np.int8), GROUND.cell, np.zeros(3))
    message = OccupancyGrid(header=header, data=array.array("b", grid.cells.tobytes()))
    message.info.map_load_time, message.info.resolution = header.stamp, grid.resolution
    message.info.height, message.info.width = grid.cells.shape
    message.info.origin.position = Point(**dict(zip("xyz", grid.origin.tolist(), strict=True)))
    return message
