"""Procedural scenes with exact depth, poses and moving things. The world is z-up, in metres."""
