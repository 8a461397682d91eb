cmake_minimum_required(VERSION 3.16)
project(omega_ros)
option(INTERFACES_ONLY "Build only the messages, for pip, which installs the rest itself" OFF)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(std_msgs REQUIRED)
include(cmake/relocate_wheels.cmake)

rosidl_generate_interfaces(${PROJECT_NAME} msg/Embedding.msg msg/Registers.msg msg/Status.msg srv/MapFile.srv
  DEPENDENCIES builtin_interfaces std_msgs)

if(NOT INTERFACES_ONLY)
  # rosidl has already made omega_ros a Python package, so our modules are added to it.
  install(DIRECTORY omega_ros omega_core training DESTINATION "${PYTHON_INSTALL_DIR}"
    PATTERN "__pycache__" EXCLUDE REGEX "omega_ros/__init__[.]py$" EXCLUDE)
  install(PROGRAMS scripts/omega DESTINATION bin)
  install(PROGRAMS scripts/omega DESTINATION lib/${PROJECT_NAME})
  install(DIRECTORY launch config examples DESTINATION share/${PROJECT_NAME} PATTERN "__pycache__" EXCLUDE)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
