"""python without_ros.py VIDEO: the pipeline from plain Python."""

import sys
from pathlib import Path

from omega_core.io.sources import open_footage
from omega_core.reconstructor import Reconstructor

reconstructor = Reconstructor()
for frame in open_footage(Path(sys.argv[1])).frames:
    result = reconstructor.process(frame)
    print(result.estimate.state.value, len(result.cloud.points), "points")
