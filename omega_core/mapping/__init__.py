"""What is remembered: keyframes and landmarks, loop closure, the voxel map and the map file."""
