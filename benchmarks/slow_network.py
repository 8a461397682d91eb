"""`python slow_network.py SECONDS ARGUMENT...` is the real `omega`, with a network that takes so long to answer.

It waits out the time as it would for a GPU. `benchmarks/live.py --network-seconds` runs the node in this way.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import sys
import time
from typing import Any

from omega_core.cli.main import main
from omega_core.network import Network

if __name__ == "__main__":
    seconds, predict = float(sys.argv[1]), Network.predict

    def slowly(*arguments: Any) -> Any:
        due, prediction = time.monotonic() + seconds, predict(*arguments)
        time.sleep(max(due - time.monotonic(), 0))
        return prediction

    Network.predict = slowly
    raise SystemExit(main(sys.argv[2:]))
