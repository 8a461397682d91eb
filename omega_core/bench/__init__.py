"""`omega bench` and `omega doctor --verify`: each backend's cost and error, beside the plain whole-window pass."""
