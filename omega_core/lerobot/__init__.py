"""Registers as a feature of a LeRobot v3 dataset, and the same feature live. LeRobot itself is not needed."""
