"""ros2 launch omega_ros reconstruct.launch.py image:=/camera/image_raw"""

from pathlib import Path

import yaml
from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchContext, LaunchDescription

CONFIG = Path(get_package_share_directory("omega_ros")) / "config"
ARGUMENTS = {
    "image": (
        "/camera/image_raw",
        "Image topic, or a compressed one that ends in /compressed, /h264, /h265 or /ffmpeg",
    ),
    "camera_info": ("", "CameraInfo topic; by default the image topic's sibling"),
    "odom": ("", "Odometry topic that gives metric scale"),
    "odom_frame": ("", "A fixed frame, such as an arm's base, to take metric scale from /tf; overrides params_file"),
    "imu": ("", "Imu topic that gives metric scale and up"),
    "depth_hint": ("", "Metric depth topic that gives metric scale"),
    "model": ("", "A name, a file or a Hugging Face repository; overrides params_file"),
    "map_file": ("", "A saved map to start in; overrides params_file"),
    "namespace": ("omega", "Of the node and its topics; its frames are named after it"),
    "params_file": (str(CONFIG / "omega.yaml"), "The node's parameters"),
    "use_sim_time": ("", "true to follow /clock; overrides params_file"),
    "rviz": ("false", "true to open RViz"),
}
TOPICS = ("image", "camera_info", "odom", "imu", "depth_hint")
RVIZ_TOPICS = ("map", "pointcloud", "path", "pose", "depth/image")


def map_frame(params_file: Path) -> str:
    """The one that the file names, however its sections are nested."""
    sections = [yaml.safe_load(params_file.read_bytes())]
    for section in (each for each in sections if isinstance(each, dict)):
        if "map_frame" in section:
            return section["map_frame"]
        sections += section.values()
    return ""


def nodes(context: LaunchContext) -> list[Node]:
    given = {name: value for name in ARGUMENTS if (value := context.launch_configurations[name])}
    if not Path(given["params_file"]).is_file():  # launch_ros would only warn, and run with the defaults
        raise FileNotFoundError(f"params_file {given['params_file']} does not exist")
    namespace = "/" + given.get("namespace", "").strip("/")
    clock = {"use_sim_time": given["use_sim_time"].lower() in ("true", "1")} if "use_sim_time" in given else {}
    names = {
        name: ParameterValue(given[name], value_type=str)
        for name in ("model", "odom_frame", "map_file")
        if name in given
    }
    node = Node(
        package="omega_ros",
        executable="omega",
        arguments=["node"],
        name="reconstruct",
        namespace=namespace,
        parameters=[given["params_file"], clock | names],
        remappings=[(name, given[name]) for name in TOPICS if name in given],
        output="screen",
        on_exit=Shutdown(),
    )
    if given.get("rviz", "").lower() not in ("true", "1"):
        return [node]
    fixed_frame = map_frame(Path(given["params_file"])) or (namespace.strip("/").replace("/", "_") or "omega") + "_map"
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(CONFIG / "omega.rviz"), "-f", fixed_frame],
        parameters=[clock],
        remappings=[(f"/omega/{topic}", f"{namespace.rstrip('/')}/{topic}") for topic in RVIZ_TOPICS],
    )
    return [node, rviz]


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=about)
        for name, (value, about) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
