"""`omega bench`: the cost of each new frame, beside the plain whole-window pass."""
