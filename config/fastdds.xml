<?xml version="1.0" encoding="UTF-8"?>
<!-- Shared memory large enough for images. Set FASTRTPS_DEFAULT_PROFILES_FILE to this file for the camera driver,
     and for this node. Fast DDS's default segment is smaller than one frame, so best-effort images get lost. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shm</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>large_shm</transport_id></userTransports>
      <useBuiltinTransports>true</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
