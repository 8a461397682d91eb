# The newest frame's scene tokens. docs/policies.md gives the contract.
# The stamp is the image's own.
std_msgs/Header header

# Row-major register tokens. shape is [16, width], or [4, width] for the original VGGT, in every message of one model.
float32[] data
uint32[2] shape

# The camera token, width long.
float32[] camera_token

# The frames that the network saw together, oldest first. The last is this one.
builtin_interfaces/Time[] window

# False while the window fills and, under the stamps rule, if a frame that belongs in it was or may have been missed.
bool complete

uint32 epoch

# Covers weights, preprocessing and window rule. Tokens are comparable only under one fingerprint.
string fingerprint
