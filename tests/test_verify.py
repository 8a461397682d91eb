"""`omega doctor --verify`."""

import os
import time
from functools import partial
from pathlib import Path

import pytest

from omega_core.bench import trial, verify
from omega_core.bench.apart import Outcome, apart
from omega_core.bench.trial import Candidate
from omega_core.cli import doctor
from omega_core.network.backends import choice, machine, stages
from tests.compilers import Failing, own_cache  # noqa: F401


@pytest.mark.parametrize(
    ("call", "seconds", "fault"),
    [
        (os.abort, None, "it crashed: Aborted"),
        (partial(time.sleep, 99), 1, "it did not finish in 1 s"),
        (partial(int, "x"), None, "ValueError: invalid literal for int() with base 10: 'x'"),
    ],
)
def test_a_call_that_crashes_hangs_or_raises_takes_only_its_own_process(call, seconds, fault):
    outcome = apart(call, seconds)
    assert (outcome.value, outcome.fault) == (None, fault)


def test_a_machine_with_a_gpu_tries_each_of_its_backends(monkeypatch):
    monkeypatch.setattr(machine, "gpu", lambda: "any")
    monkeypatch.setattr(machine, "tensorrt", lambda: os)
    monkeypatch.setattr(machine, "has_bfloat16", lambda device: device == "cuda")
    assert [f"{each.backend} {each.precision}" for each in trial.candidates() if each.device == "cuda"] == [
        "baseline bfloat16",
        "torch uncaptured bfloat16",
        "torch float32",
        "torch bfloat16",
        "tensorrt float32",
        "tensorrt bfloat16",
    ]


@pytest.fixture
def verdicts(tiny, tmp_path, monkeypatch, omega):
    """Verifies some candidates in this process, and gives the exit status and each row's verdict."""

    def here(call, seconds):
        try:
            return Outcome(call(), "", "")
        except Exception as error:
            return Outcome(None, str(error), f"in {Path.home()}/code")

    def run(*candidates):
        monkeypatch.setattr(trial, "candidates", lambda: candidates)
        monkeypatch.setattr(verify, "apart", here)
        monkeypatch.setattr(doctor, "survey", lambda: ["a machine"])
        options = "--model", tiny["causal"], "--window=3", "--seconds=0.01", "--out", tmp_path / "report.md"
        status = omega("doctor", "--verify", *options)[0]
        text = (tmp_path / "report.md").read_text()
        assert f"{Path.home()}/" not in text
        return status, [line.split(" | ")[3] for line in text.splitlines() if line.startswith("| causal")]

    return run


@pytest.mark.skipif(machine.gpu(), reason="needs CUDA calls to fail")
def test_a_backend_that_fails_is_reported_and_the_rest_are_tried(verdicts, monkeypatch):
    monkeypatch.setattr(machine, "gpu", lambda: "gone")
    status, rows = verdicts(Candidate("cuda", "torch"), Candidate("cpu", "baseline"), Candidate("cpu", "torch"))
    assert (status, rows[0][:7], rows[1:]) == (1, "failed:", ["ok", "ok"])


def test_plausible_depth_that_is_wrong_is_called_wrong(verdicts, monkeypatch):
    assert verdicts(Candidate("cpu", "torch")) == (0, ["ok"])
    forward = stages.Depth.forward
    monkeypatch.setattr(stages.Depth, "forward", lambda self, taps: [1.01 * each for each in forward(self, taps)])
    assert verdicts(Candidate("cpu", "torch")) == (1, ["WRONG"])


@pytest.mark.usefixtures("own_cache")
def test_an_engine_that_steps_down_to_float32_is_not_passed_as_int8(verdicts, monkeypatch):
    monkeypatch.setattr(choice, "compiler", lambda settings: Failing("build int8"))
    status, rows = verdicts(Candidate("cpu", "onnxruntime", "int8"))
    assert (status, rows[0][:12]) == (1, "stepped down")


def test_the_report_replaces_no_other_file(tmp_path, refused):
    (notes := tmp_path / "notes.md").write_text("mine")
    assert "not an earlier report" in refused("doctor", "--verify", "--out", notes)
    assert notes.read_text() == "mine"


@pytest.mark.slow
def test_every_backend_of_this_machine_is_in_order(engines, tmp_path, omega):
    status, text, _ = omega("doctor", "--verify", "--seconds=0.01", "--out", tmp_path / "report.md")
    assert status == 0, text
    assert (tmp_path / "report.md").read_text().count("| ok |") == len(trial.candidates())
