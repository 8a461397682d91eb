"""python without_ros.py VIDEO: the pipeline from plain Python."""

import sys

from omega_core import Reconstructor, open_footage

reconstructor = Reconstructor()
for frame in open_footage(sys.argv[1]).frames:
    result = reconstructor.process(frame)
    print(result.estimate.state.value, len(result.cloud.points), "points")
