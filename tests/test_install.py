"""The documented installs: what they declare, and rehearsals of them that need a package index."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import tomli
from packaging.requirements import Requirement

from omega_core.errors import OmegaError
from omega_core.network.backends import machine
from omega_ros import transport
from training.adapters.text.model import DEFAULT_ENCODER, SentenceEncoder

ROOT = Path(__file__).parents[1]
PYPROJECT = tomli.loads((ROOT / "pyproject.toml").read_text())
CORE, EXTRAS = PYPROJECT["project"]["dependencies"], PYPROJECT["project"]["optional-dependencies"]
JETPACK_6_TORCH = "2.5.0a0+872d972e41.nv24.08"
UBUNTU_22_04_VENV = ["pip==22.0.2", "setuptools==59.6.0"]
UBUNTU_22_04 = [
    *UBUNTU_22_04_VENV,
    "cmake==3.22.1",
    "empy==3.3.4",
    "matplotlib==3.5.1",
    "numpy==1.21.5",
    "opencv-python-headless==4.5.4.60",
    "packaging==21.3",
    "pillow==9.0.1",
    "pyparsing==2.4.7",
    "pyyaml==6.0",  # Ubuntu's 5.4.1 has no wheel for Python 3.10
    "scipy==1.8.0",
]


def listed(name):
    return [line for line in (ROOT / name).read_text().splitlines() if not line.startswith(("#", "-r"))]


def on_arm(lines):
    """pip judges markers by the machine that it runs on, whatever `--platform` says."""
    wanted = [Requirement(line) for line in lines]
    return [
        f"{r.name}{r.specifier}" for r in wanted if not r.marker or r.marker.evaluate({"platform_machine": "aarch64"})
    ]


def test_the_requirements_files_follow_pyproject():
    assert set(CORE) - set(listed("requirements.txt")) == {"numpy>=1.21", "opencv-python-headless>=4.5"}
    assert listed("requirements-train.txt") == EXTRAS["train"]


def test_jetpacks_own_torch_is_kept():
    (torch,) = [wanted for wanted in map(Requirement, CORE) if wanted.name == "torch"]
    assert torch.specifier.contains(JETPACK_6_TORCH, prereleases=True)


def test_what_needs_transformers_is_refused_on_jetpacks_torch(monkeypatch):
    monkeypatch.setattr(machine, "torch_release", lambda: (2, 5))
    with pytest.raises(OmegaError, match=r"PyTorch 2\.6"):
        SentenceEncoder(DEFAULT_ENCODER)


def test_package_xml_names_what_the_launch_file_uses():
    source = (ROOT / "launch/reconstruct.launch.py").read_text()
    imported = {node.module.partition(".")[0] for node in ast.parse(source).body if isinstance(node, ast.ImportFrom)}
    used = (imported | set(re.findall(r'package="(\w+)"', source))) - sys.stdlib_module_names
    named = {each.text.removeprefix("python3-") for each in ElementTree.parse(ROOT / "package.xml").iter() if each.text}
    assert used - named == set()


def test_training_starts_without_pycolmap_and_labelling_says_why_it_cannot():
    script = (
        "import sys; sys.modules['pycolmap'] = None; import training.data.sources\n"
        "from omega_core.cli.main import main; main(['label', '--help'])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert re.fullmatch(r"omega: .*pycolmap.*ARM.*\n", done.stderr)


@pytest.mark.parametrize("library", ["FASTRTPS", "FASTDDS"])
def test_fast_dds_2_and_3_get_our_profile_unless_the_user_has_one(tmp_path, monkeypatch, library):
    variable = f"{library}_DEFAULT_PROFILES_FILE"
    monkeypatch.chdir(tmp_path)
    with transport.large_messages():
        assert "segment_size" in Path(os.environ[variable]).read_text()
    Path(f"DEFAULT_{library}_PROFILES.xml").touch()
    with transport.large_messages():
        assert variable not in os.environ


@pytest.mark.slow
@pytest.mark.parametrize(("python", "glibc"), [("3.10", 35), ("3.12", 39)], ids=["jetpack-6", "jetpack-7"])
@pytest.mark.parametrize("way", ["requirements", "package"])
def test_every_install_resolves_on_arm(tmp_path, python, glibc, way):
    if way == "package":
        lines = CORE + EXTRAS["train"] + EXTRAS["mesh"] + EXTRAS["lerobot"]
    else:
        lines = listed("requirements.txt") + listed("requirements-train.txt") + EXTRAS["mesh"]
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc + 1))]
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "--only-binary=:all:", f"--target={tmp_path}"]
    command += [f"--python-version={python}", *(f"--platform={tag}_aarch64" for tag in tags), *on_arm(lines)]
    assert re.search(r"Would install .* torch-2", subprocess.check_output(command, text=True))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("python3.10"), reason="needs python3.10")
def test_the_steps_for_ros_work_on_ubuntu_22_04s_packages(tmp_path):
    """A user site stands in for what apt and rosdep install, with Jazzy's wheels for Humble."""
    system, source = tmp_path / "system", tmp_path / "src"
    shutil.copytree(ROOT, source / "omega_ros", ignore=shutil.ignore_patterns(".*", "build", "out"))
    shutil.copytree(ROOT / "third_party/tf2_msgs", source / "tf2_msgs")
    shutil.copytree(ROOT / "cmake", tmp_path / "cmake")  # where tf2_msgs looks for it
    environment = {name: value for name, value in os.environ.items() if not re.match("PYTHON|VIRTUAL_ENV|LD_", name)}
    environment |= {"PYTHONUSERBASE": str(system), "PATH": f"{system}/bin:{os.environ['PATH']}"}
    environment |= {"OMEGA_CACHE": str(tmp_path / "cache"), "_ROS_WHEELS_BOOTSTRAP_COMPLETE": "1"}
    ros = [line for line in PYPROJECT["build-system"]["requires"] + EXTRAS["ros"] if line.startswith("ros-")]
    install = ["python3.10", "-m", "pip", "install", "--quiet", "--ignore-installed", f"--prefix={system}"]
    subprocess.run([*install, *UBUNTU_22_04, *ros, "colcon-common-extensions"], env=environment, check=True)
    (system / "COLCON_IGNORE").touch()
    libraries = ":".join(map(str, [system / "lib", *system.glob("lib/python3.10/site-packages/ros_*.libs")]))
    (system / "setup.bash").write_text(
        f"export AMENT_PREFIX_PATH={system} CMAKE_PREFIX_PATH={system} LD_LIBRARY_PATH={libraries}"
    )

    steps = (ROOT / "docs/install.md").read_text().partition("## On ROS 2 Humble")[2].split("```")[1]
    for documented, rehearsed in {
        r"/opt/ros/humble": str(system),
        r"rosdep .*": "",
        r"python3 (-m venv .*)": rf"python3.10 \1 && pip install --quiet {' '.join(UBUNTU_22_04_VENV)}",
    }.items():
        steps, count = re.subn(documented, rehearsed, steps)
        assert count == 1
    script = steps.replace(" && ", "\n") + "omega doctor\nomega build-engine\nomega demo --out demo"
    output = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=environment, text=True)
    assert "auto uses" in output
    assert (tmp_path / "demo/report.html").exists()
