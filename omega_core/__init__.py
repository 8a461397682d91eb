"""Pose, depth and scene tokens from one camera. Nothing in this package imports ROS."""
