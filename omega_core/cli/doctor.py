"""`omega doctor`: what this machine can run, and what to install."""

import argparse
import logging
import platform
import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from omega_core.errors import OmegaError, first_line
from omega_core.network.backends import cache, machine
from omega_core.settings import CHOICES, DEFAULT_MODEL, Settings

TITLE = "## omega doctor --verify"
NARROW_ARITHMETIC = ("avx2", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_bf16", "asimddp", "i8mm")
JETSON = Path("/etc/nv_tegra_release")
REQUIREMENTS = "pip install -r requirements.txt"
LIBRARIES = {
    "torch": ("the network", REQUIREMENTS),
    "cv2": ("tracking", "rosdep install, or pip install opencv-python-headless"),
    "numba": ("dense depth", REQUIREMENTS),
    "scipy": ("tracking", REQUIREMENTS),
    "av": ("videos and engine checks", REQUIREMENTS),
    "onnxscript": ("building engines", REQUIREMENTS),
    "onnxruntime": ("the fastest CPU backend", REQUIREMENTS),
    "rosbags": ("bags", REQUIREMENTS),
    "mcap": ("MCAP bags", REQUIREMENTS),
    "zstandard": ("compressed bags", REQUIREMENTS),
    "pi_heif": ("HEIC photographs", REQUIREMENTS),
    "evo": ("omega evaluate", REQUIREMENTS),
    "rclpy": ("the node", "source ROS 2, or run `make setup`"),
    "omega_ros.msg": ("the node", "colcon build and source the workspace, or run `make setup`"),
    "open3d": ("--save mesh", "pip install open3d"),
    "accelerate": ("omega train", "pip install -r requirements-train.txt"),
    "pycolmap": ("omega label", "pip install pycolmap, or on ARM build it from COLMAP's source"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Without --verify it changes nothing, and fails only if the default model cannot run."
    parser.add_argument("--verify", action="store_true", help="check and time every backend, and write a report")
    verify = parser.add_argument_group("with --verify")
    verify.add_argument("--out", type=Path, default=Path("omega-verify.md"), help="default: %(default)s")
    verify.add_argument("--model", default=DEFAULT_MODEL, help="or 1b, for stand-in weights in all three layouts")
    verify.add_argument("--device", choices=CHOICES["device"], default="auto", help="only this one's backends")
    verify.add_argument("--window", type=int, default=Settings.window, help="default: %(default)s")
    verify.add_argument("--seconds", type=float, default=3.0, help="to spend timing each backend, at least")


def run(args: argparse.Namespace) -> None:
    if args.verify:
        _verify(args)
        return
    for line in survey():
        print(line, flush=True)


def _verify(args: argparse.Namespace) -> None:
    """The report is on disk after every line, so that it outlives even a machine that freezes."""
    settings = Settings(model=args.model, device=args.device, window=args.window)
    if not 0 < args.seconds <= 600:
        raise OmegaError(f"--seconds must be over 0 and at most 600, not {args.seconds}")
    if args.out.exists() and not (args.out.is_file() and args.out.read_bytes().startswith(TITLE.encode())):
        raise OmegaError(f"{args.out} is not an earlier report: choose another --out")
    with args.out.open("w", encoding="utf-8") as report:

        def note(*lines: str) -> None:
            text = "\n".join(lines).replace(f"{Path.home()}/", "~/")
            print(text, flush=True)
            print(text, file=report, flush=True)

        note(TITLE, "", "```", platform.platform())
        try:
            try:
                for line in survey():
                    note(line)
            finally:
                note("```", "")
            from omega_core.bench.verify import Verification

            verification = Verification(settings, args.seconds)
            for line in verification.lines():
                note(line)
        except OmegaError as error:
            print(f"\nStopped: {error}", file=report)
            raise
    if verification.faults:
        raise OmegaError(f"not in order: {', '.join(verification.faults)}; see {args.out}")
    print(f"every backend matches PyTorch: {args.out}")


def survey() -> Iterator[str]:
    features = set(machine.cpu_field("flags").split() + machine.cpu_field("Features").split())
    narrow = [name for name in NARROW_ARITHMETIC if name in features]
    processor = " ".join([machine.cpu_field("model name") or platform.machine(), *narrow])
    yield f"Python {platform.python_version()} on {processor}, {machine.cores()} cores"
    needed = []
    with ThreadPoolExecutor(machine.cores()) as pool:
        for name, (verdict, line) in zip(LIBRARIES, pool.map(_examine, LIBRARIES), strict=True):
            yield f"  {verdict:8} {line}"
            needed += [name] if verdict != "ok" and name in ("torch", "cv2", "numba", "scipy") else []
    if needed:
        raise OmegaError(f"nothing can run without {', '.join(needed)}")
    said, fault = _apart("report_network")
    yield from said.splitlines()
    if fault:
        raise OmegaError(f"the default model cannot run: {fault}")


def _examine(name: str) -> tuple[str, str]:
    """A verdict, and the rest of its line."""
    (use, remedy), (said, fault) = LIBRARIES[name], _apart("report_version", name)
    if not fault:
        return "ok", " ".join([name, *said.split()[-1:], f"({use})"])
    verdict = "missing" if fault.startswith("ModuleNotFoundError") else "broken"
    return verdict, f"{name} ({use}): {remedy} [{fault}]"


def _apart(function: str, *arguments: str) -> tuple[str, str]:
    """What a function of this module prints, and how it failed. A library that crashes takes only that process."""
    script = f"import {__name__} as doctor; doctor.{function}(*{arguments!r})"
    done = subprocess.run([sys.executable, "-uc", script], capture_output=True, text=True, errors="replace")
    if done.returncode < 0:
        return done.stdout, f"it crashed: {signal.strsignal(-done.returncode)}"
    last = done.stderr.strip().rpartition("\n")[2]
    return done.stdout, (last or f"it exited with status {done.returncode}") if done.returncode else ""


def report_version(name: str) -> None:
    try:
        print(getattr(import_module(name), "__version__", ""))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {first_line(error)}")


def report_network() -> None:
    from omega_core.network.backends import choice
    from omega_core.network.model.checkpoint import load

    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    print(*gpu_advice(), sep="\n")
    if not machine.torch_can_compile():
        print("engines and compiled blocks need PyTorch 2.6 or later, so this one will run the network itself")
    load()
    compiler = choice.compiler(Settings())
    print(f"omega-small loads; auto uses {compiler.name if compiler else 'PyTorch on ' + choice.device(Settings())}")
    print(
        f"engines are cached in {cache.root()} ({sum(f.stat().st_size for f in cache.root().glob('*/*')) / 1e6:.0f} MB)"
    )


def gpu_advice() -> Iterator[str]:
    if jetson := JETSON.exists():
        yield f"Jetson: {JETSON.read_text().splitlines()[0].lstrip('# ')}"
    if not machine.gpu():
        yield machine.gpu_fault() or "no NVIDIA driver, so no GPU"
        if jetson:
            yield "on a Jetson, install the build of torch that is made for its JetPack (docs/backends.md)"
        return
    driver = ".".join(map(str, machine.driver_cuda() or ()))
    yield f"GPU: {machine.gpu()}; its driver supports CUDA {driver}, and PyTorch was built for {machine.torch_cuda()}"
    if bindings := machine.tensorrt():
        yield f"{bindings.__name__} {bindings.__version__}: `omega build-engine` checks its engines against PyTorch"
    else:
        remedy = "apt install python3-libnvinfer" if jetson else "pip install tensorrt"
        yield f"no TensorRT 10.3 or later, so PyTorch will run the network: {remedy}"
