# Every parameter, at its default. They can be changed only while the node is unconfigured.
/**:
  ros__parameters:
    # omega-small, vggt-omega-1b-512, vggt-omega-1b-416, vggt-omega-1b-256-text, vggt-1b, vggt-1b-commercial,
    # a file, or a Hugging Face repository.
    model: omega-small
    # auto, torch, onnxruntime or tensorrt. PyTorch serves while an engine builds, and wherever one fails its check.
    backend: auto
    # auto, cpu or cuda.
    device: auto
    # auto allows bfloat16 and int8; float32 forbids them.
    precision: auto
    # CPU threads for the network. 0 takes every core but one, which tracking needs.
    threads: 0

    # Frames that the network sees together, 2 to 64. omega-small was trained on up to 12.
    window: 8
    # motion: a frame stays in the window once the view has changed enough.
    # stamps: the first frame of each window_period of stamp time. Policies need this; see docs/policies.md.
    window_rule: motion
    window_period: 0.25

    # An image of the camera's shape that is black over a gripper or bumper, and white elsewhere.
    mask: ""
    # Metres from the camera to the floor, to take metric scale from. 0 is off.
    camera_height: 0.0
    # A frame that stays put, such as an arm's base. If set, metres come from /tf, and the odom topic is not read.
    odom_frame: ""

    # Recognise places and close loops.
    loop_closure: true
    # Beyond this many keyframes (20 to 20000) the oldest are dropped.
    max_keyframes: 2000
    # Beyond this many points (1000 to 10000000) the map gets coarser.
    max_voxels: 500000
    # save_map and load_map reach nothing outside this folder.
    map_folder: ~/.ros/omega_maps
    # A map to start in: its name in map_folder, or an absolute path.
    map_file: ""
    # Leave a loaded map as it is: nothing new is added to map or grid, or saved.
    localise_only: false

    # Metres. Anything higher over the floor is left out of scan and grid.
    robot_height: 1.5

    # Empty names it after the namespace: omega_map.
    map_frame: ""
    # Once metric, publish map_frame -> the robot's odom frame, in place of AMCL or another SLAM.
    publish_map_to_odom: false
    # Configure and activate at start. Set it to false under a lifecycle manager.
    autostart: true
