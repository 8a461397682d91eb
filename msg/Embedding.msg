# A unit vector for the window that ends at this stamp, aligned with the model's text encoder.
std_msgs/Header header
float32[] data
uint32 epoch
string fingerprint
