"""Placing each frame: corner tracks, poses, bundle adjustment, depth and metres."""
