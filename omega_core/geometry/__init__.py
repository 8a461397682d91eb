"""Cameras, transforms and point clouds. Optical axes throughout: x right, y down, z forward."""
