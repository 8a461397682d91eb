"""A piece of reconstruction as the two files that Nav2's `map_server` loads."""

from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from omega_core.dense.grid import FREE, OCCUPIED, Grid, occupancy
from omega_core.errors import OmegaError
from omega_core.io.atomic import replacing
from omega_core.offline.run import Piece


def grid_of(piece: Piece) -> Grid:
    if not piece.snapshot.segments[piece.segment].scale_source:
        raise OmegaError("there is no grid, because the output is not in metres")
    cloud, voxel = piece.fused
    grid = occupancy(piece.snapshot, piece.segment, cloud.points, voxel, piece.session.settings.robot_height)
    if grid is None:
        raise OmegaError("there is no grid, because too little floor was seen")
    return grid


def write_grid(piece: Piece, path: Path) -> None:
    """`path` is the YAML file, and the picture goes beside it."""
    grid, picture = grid_of(piece), path.with_suffix(".pgm")
    shades = np.select([grid.cells == OCCUPIED, grid.cells == FREE], [0, 254], 205).astype(np.uint8)
    about = {
        "image": picture.name,
        "mode": "trinary",
        "resolution": round(grid.resolution, 6),
        "origin": [*grid.origin[:2].round(6).tolist(), 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,  # just under the shade of unknown
    }
    with replacing(picture) as scratch:
        Image.fromarray(shades[::-1]).save(scratch, "PPM")
    with replacing(path) as scratch:
        scratch.write_text(yaml.safe_dump(about, sort_keys=False, default_flow_style=None))
