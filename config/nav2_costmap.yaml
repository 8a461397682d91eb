# Merge into your Nav2 parameters. docs/navigation.md explains the choices.
local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      rolling_window: true
      width: 6
      height: 6
      resolution: 0.05
      plugins: [omega_layer, inflation_layer]
      omega_layer:
        # Voxels, so that a ray to a far wall does not clear a low box that has passed out of view beneath it.
        plugin: nav2_costmap_2d::VoxelLayer
        # The camera must be inside these 16 voxels, or nothing clears.
        origin_z: 0.0
        z_resolution: 0.1
        z_voxels: 16
        # What marks: make it the robot's height.
        max_obstacle_height: 1.5
        observation_sources: obstacles ground
        # A source drops the points outside its own heights before it traces rays, so these are wide.
        obstacles:
          topic: /omega/obstacles
          data_type: PointCloud2
          marking: true
          clearing: true
          min_obstacle_height: -1.0
          max_obstacle_height: 10.0
          obstacle_max_range: 3.0
          raytrace_max_range: 3.5
          # Without clouds for this long, the controller stops.
          expected_update_rate: 2.0
        ground:
          topic: /omega/ground
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -1.0
          max_obstacle_height: 10.0
          raytrace_max_range: 3.5
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer

global_costmap:
  global_costmap:
    ros__parameters:
      global_frame: map
      # The grid grows as the robot explores. A window lets goals lie beyond it, and keeps the marks when it does.
      rolling_window: true
      width: 40
      height: 40
      resolution: 0.05
      track_unknown_space: true
      plugins: [static_layer, omega_layer, inflation_layer]
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /omega/grid
        map_subscribe_transient_local: true
      omega_layer:
        plugin: nav2_costmap_2d::VoxelLayer
        origin_z: 0.0
        z_resolution: 0.1
        z_voxels: 16
        max_obstacle_height: 1.5
        observation_sources: obstacles ground
        obstacles:
          topic: /omega/obstacles
          data_type: PointCloud2
          marking: true
          clearing: true
          min_obstacle_height: -1.0
          max_obstacle_height: 10.0
          obstacle_max_range: 3.0
          raytrace_max_range: 3.5
        ground:
          topic: /omega/ground
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -1.0
          max_obstacle_height: 10.0
          raytrace_max_range: 3.5
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer

# Only if a lifecycle manager is to start this node, with autostart: false. The node makes no bond.
lifecycle_manager_localization:
  ros__parameters:
    node_names: [omega/reconstruct]
    bond_timeout: 0.0
