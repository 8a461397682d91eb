"""Cameras as CameraInfo messages."""

import numpy as np
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from omega_core.geometry.camera import Calibration, Pinhole


def camera_info(header: Header, camera: Pinhole | Calibration) -> CameraInfo:
    width, height = camera.size or (0, 0)
    model, distortion = (camera.model, camera.distortion) if isinstance(camera, Calibration) else ("plumb_bob", ())
    return CameraInfo(
        header=header,
        width=width,
        height=height,
        distortion_model=model,
        d=list(distortion or [0.0] * 5),
        k=camera.matrix.ravel(),
        r=(camera.image_from_camera if isinstance(camera, Calibration) else np.eye(3)).ravel(),
        p=(camera.matrix @ np.eye(3, 4)).ravel(),
    )
