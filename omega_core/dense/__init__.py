"""Measured depth, the fused cloud, the floor and the grid, from snapshots."""
