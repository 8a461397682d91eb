# Merge into your Nav2 parameters. Clouds reach the costmap only once they are metric: until then their frame is
# not joined to the robot's, and Nav2 drops them.
local_costmap:
  local_costmap:
    ros__parameters:
      plugins: [omega_layer, inflation_layer]
      omega_layer:
        plugin: nav2_costmap_2d::VoxelLayer
        z_resolution: 0.1
        z_voxels: 16
        max_obstacle_height: 1.5
        observation_sources: omega
        omega:
          topic: /omega/pointcloud
          data_type: PointCloud2
          marking: true
          clearing: true
          # Depth errs by several percent of range, so the floor needs a margin, and the range a limit.
          min_obstacle_height: 0.15
          max_obstacle_height: 1.5
          obstacle_max_range: 2.5
          raytrace_max_range: 3.0
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
