"""Writing ROS 1 and ROS 2 bags."""

import av
import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from omega_core.geometry import transforms as tf

MOUNT = tf.from_step(np.array([0.3, 0, 0.8, 0, 0.15, 0])) @ tf.BODY_FROM_OPTICAL


def encoded(images, encoder, options):
    """As a camera streams them. Each packet's `pts` is its picture's number."""
    codec, packets = av.CodecContext.create(encoder, "w"), []
    (codec.height, codec.width), codec.pix_fmt = images[0].shape[:2], "yuv420p"
    quick = "pools=none:frame-threads=1:rd=1:log-level=0" if encoder == "libx265" else "threads=1"
    codec.options = {f"{encoder[3:]}-params": f"qp=5:scenecut=0:open-gop=0:repeat-headers=1:{quick}:{options}"}
    for index, image in enumerate(images):
        (frame := av.VideoFrame.from_ndarray(image, "rgb24")).pts = index
        packets += codec.encode(frame)
    return packets + codec.encode()


def write_bag(path, frames, topics=("/cam/image_raw",), world=None, info="/cam/camera_info", mcap=False, zstd=None):
    """Stamps are 5 s after the frames' own. `world` adds its depth, its poses in three forms, and commands."""
    ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    connections = {}

    def make(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    def header(stamp, frame="camera"):
        time = make("builtin_interfaces/Time", 5 + stamp // 10**9, stamp % 10**9)
        return make("std_msgs/Header", *[0] * ros1, time, frame)

    def write(topic, stamp, kind, *fields):
        message = make(kind, *fields)
        kind, serialize = message.__msgtype__, store.serialize_ros1 if ros1 else store.serialize_cdr
        connections[topic] = connections.get(topic) or bag.add_connection(topic, kind, typestore=store)
        bag.write(connections[topic], 10**10 + stamp, serialize(message, kind))

    def write_image(topic, stamp, pixels, encoding):
        if topic.endswith("compressed"):
            png = cv2.imencode(".png", pixels[..., ::-1])[1].ravel()
            write(topic, stamp, "sensor_msgs/CompressedImage", header(stamp), "png", png)
        else:
            layout = *pixels.shape[:2], encoding, 0, pixels[0].nbytes
            write(topic, stamp, "sensor_msgs/Image", header(stamp), *layout, pixels.ravel().view(np.uint8))

    def write_calibration(frame):
        matrices = np.zeros(0), frame.calibration.matrix.ravel(), np.zeros(9), np.zeros(12)
        fields = *frame.image.shape[:2], "", *matrices, 0, 0, make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        write(info, frame.stamp, "sensor_msgs/CameraInfo", header(frame.stamp), *fields)

    def geometry(kind, position, matrix):
        parts = make(position, *matrix[:3, 3]), make("geometry_msgs/Quaternion", *tf.quaternion(matrix))
        return make(kind, *parts)

    def write_transform(topic, stamp, parent, child, matrix):
        transform = geometry("geometry_msgs/Transform", "geometry_msgs/Vector3", matrix)
        edge = make("geometry_msgs/TransformStamped", header(stamp, parent), child, transform)
        write(topic, stamp, "tf2_msgs/TFMessage", [edge])

    def write_motion(stamp, pose):
        base = pose @ tf.invert(MOUNT)
        own, based = (geometry("geometry_msgs/Pose", "geometry_msgs/Point", matrix) for matrix in (pose, base))
        write("/pose", stamp, "geometry_msgs/PoseStamped", header(stamp), own)
        still = make("geometry_msgs/Twist", *[make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        parts = (
            make("geometry_msgs/PoseWithCovariance", based, np.zeros(36)),
            make("geometry_msgs/TwistWithCovariance", still, np.zeros(36)),
        )
        write("/odom", stamp, "nav_msgs/Odometry", header(stamp, "odom"), "base_link", *parts)
        write_transform("/tf", stamp, "odom", "base_link", base)
        write_transform("/tf_static", stamp, "base_link", "camera", MOUNT)

    def write_commands(index, stamp):
        parts = make("geometry_msgs/Vector3", index, 0, 0), make("geometry_msgs/Vector3", 0, 0, -0.5)
        write("/cmd_vel", stamp, "geometry_msgs/Twist", *parts)
        write("/servo", stamp, "geometry_msgs/TwistStamped", header(stamp), make("geometry_msgs/Twist", *parts))
        layout = make("std_msgs/MultiArrayLayout", [], 0)
        write("/commands", stamp, "std_msgs/Float64MultiArray", layout, np.array([index, 7.0]))
        order, nothing = slice(None, None, (-1) ** index), [np.zeros(0)] * 2
        joints = ["elbow", "wrist"][order], np.array([index, 7.0])[order].copy()
        write("/joints", stamp, "sensor_msgs/JointState", header(stamp), *joints, *nothing)
        write("/mixed", stamp, "sensor_msgs/JointState", header(stamp), [f"joint{index}"], np.ones(1), *nothing)

    plugin = rosbag2.StoragePlugin.MCAP if mcap else rosbag2.StoragePlugin.SQLITE3
    bag = rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8, storage_plugin=plugin)
    if zstd:
        bag.set_compression(rosbag2.CompressionMode[zstd], rosbag2.CompressionFormat.ZSTD)
    with bag:
        for index, frame in enumerate(frames):
            for topic in topics:
                write_image(topic, frame.stamp, frame.image, "rgb8")
            write_calibration(frame)
            if world:
                write_motion(frame.stamp, world.poses[index])
                write_commands(index, frame.stamp)
                write_image("/cam/depth", frame.stamp, world.pictures[index].depth, "32FC1")
    return path
