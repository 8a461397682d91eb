# Sent with every frame, under that frame's stamp, and once a second while no frames come.
std_msgs/Header header

string INITIALISING=initialising
string TRACKING=tracking
string DEGRADED=degraded
string LOST=lost
string STALE=stale
string state
# Why the state is not tracking. Under tracking: why output is not metric yet, or why a sensor is not used.
string reason

# A stretch with one origin and one unit. Never compare poses across epochs.
uint32 epoch
bool metric
# odom, imu, depth_hint or camera_height; empty until metric.
string scale_source
# mount, imu, floor or camera.
string up_source
# calibrated, estimated or guessed. A calibration that the images contradict does not count.
string intrinsics

# Landmarks that confirm the pose, and their median reprojection error in pixels (-1 with none).
uint32 landmarks
float32 residual

# Hertz over the last two seconds, and seconds from the image's stamp to its depth.
# Passes of the network that skip depth, because nobody subscribes to it, count too.
float32 pose_rate
float32 depth_rate
float32 age
# Frames refused as malformed, repeated or out of order.
uint32 dropped
string backend
