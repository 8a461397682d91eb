"""Build the ROS messages on the PyPI wheels of ROS 2. As a script, it installs them into this environment."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def build(prefix: Path) -> Path:
    """Install omega_ros's messages, and tf2_msgs, under `prefix`. Returns the folder with their Python packages."""
    spec = find_spec("ament_package")
    assert spec is not None and spec.origin is not None
    ros = str(Path(spec.origin).parents[4])
    path = os.pathsep.join([f"{ros}/bin", sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"AMENT_PREFIX_PATH": ros, "CMAKE_PREFIX_PATH": ros, "PATH": path}
    options = [
        f"-DCMAKE_INSTALL_PREFIX={prefix}",
        f"-DPython3_EXECUTABLE={sys.executable}",
        "-DCMAKE_BUILD_TYPE=Release",
    ]
    options += ["-DINTERFACES_ONLY=ON", "-DBUILD_TESTING=OFF", "-Wno-dev", "-Wno-deprecated", "--no-warn-unused-cli"]
    for source in (ROOT, ROOT / "third_party" / "tf2_msgs"):
        with tempfile.TemporaryDirectory() as folder:
            for arguments in (["-S", str(source), "-B", folder, *options], ["--build", folder, "--target", "install"]):
                subprocess.run(["cmake", *arguments], env=environment, check=True, stdout=subprocess.DEVNULL)
    site = next(prefix.glob("lib/python3*/site-packages"))
    (site / "omega_ros" / "__init__.py").unlink()  # rosidl's empty one would hide ours
    for metadata in [*site.glob("omega_ros-*.egg-info"), *site.glob("tf2_msgs-*.egg-info")]:
        shutil.rmtree(metadata)
    return site


if __name__ == "__main__":
    build(Path(sys.prefix))
