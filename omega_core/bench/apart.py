"""Calling a function in a process of its own, so that its memory is its own, and so is a crash or a hang."""

import logging
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from omega_core.errors import first_line

Value = TypeVar("Value")


@dataclass(frozen=True)
class Outcome(Generic[Value]):
    value: Value | None
    fault: str
    """Why there is no value; empty if there is one."""
    said: str
    """Everything that the process printed, native libraries included."""


def apart(call: Callable[[], Value], seconds: float | None = None) -> Outcome[Value]:
    """`call` must be picklable. It is killed after `seconds`."""
    with tempfile.TemporaryDirectory() as folder:
        letter, output = Path(folder, "call"), Path(folder, "output")
        letter.write_bytes(pickle.dumps(call))
        command = [sys.executable, "-X", "faulthandler", "-um", __name__, str(letter)]
        with output.open("wb") as file:  # not a pipe, which a compiler's own children could hold open
            try:
                status = subprocess.run(command, stdout=file, stderr=file, timeout=seconds).returncode
            except subprocess.TimeoutExpired:
                status = None
        said = output.read_text(errors="replace").strip()
        if status == 0:
            return Outcome(pickle.loads(letter.read_bytes()), "", said)
    if status is None:
        return Outcome(None, f"it did not finish in {seconds:.0f} s", said)
    if status < 0:
        return Outcome(None, f"it crashed: {signal.strsignal(-status)}", said)
    return Outcome(None, said.rpartition("\n")[2] or f"it exited with status {status}", said)


def _answer(letter: Path) -> None:
    logging.basicConfig(format="%(message)s")
    try:
        letter.write_bytes(pickle.dumps(pickle.loads(letter.read_bytes())()))
    except Exception as error:
        traceback.print_exc()
        sys.exit(f"{type(error).__name__}: {first_line(error)}")


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
