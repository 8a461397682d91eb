# Fuses wheel velocities with this node's twist. Give the node the wheels' own topic (odom:=/wheel/odometry), never
# the filter's output: the scale would then depend on itself.
ekf_filter_node:
  ros__parameters:
    two_d_mode: true
    odom_frame: odom
    base_link_frame: base_link
    world_frame: odom

    odom0: /wheel/odometry
    odom0_config: [false, false, false, false, false, false,
                   true,  true,  false, false, false, true,
                   false, false, false]

    # The twist is in the camera's optical axes, and these flags select in those axes, so take all six.
    odom1: /omega/odometry
    odom1_config: [false, false, false, false, false, false,
                   true,  true,  true,  true,  true,  true,
                   false, false, false]
