"""Adds the built ROS messages to a wheel, where the ROS wheels exist. Everything else is in pyproject.toml."""

import os
import runpy
import shutil
from importlib.util import find_spec
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

WITH_ROS = find_spec("ament_package") is not None and "ROS_DISTRO" not in os.environ


class BuildWithMessages(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode or not WITH_ROS:
            return
        stage = Path(self.build_lib).resolve().parent / "interfaces"
        shutil.rmtree(stage, ignore_errors=True)
        site = runpy.run_path("scripts/build_interfaces.py")["build"](stage)
        shutil.copytree(site, self.build_lib, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__", "*.c"))
        libraries = [os.path.relpath(path) for path in stage.glob("lib/*.so")]
        self.distribution.data_files.append(("lib", libraries))


class WithLibraries(Distribution):
    def has_ext_modules(self) -> bool:
        return WITH_ROS


setup(
    data_files=[(f"share/omega_ros/{name}", sorted(map(str, Path(name).glob("*.*")))) for name in ("launch", "config")],
    distclass=WithLibraries,
    cmdclass={"build_py": BuildWithMessages},
)
