import json
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from benchmarks.movers import scene_scores
from omega_core.demo import CLIP
from omega_core.errors import OmegaError
from omega_core.io.registers import read_registers
from omega_core.io.tables import format_stamp, read_series
from omega_core.network import Network
from omega_core.network.model.config import PRESETS
from omega_core.settings import Settings
from tests import worlds
from tests.bags import write_bag
from training.adapters.policy.data import Demonstrations
from training.adapters.policy.model import Policy, PolicyConfig, RegisterProjector
from training.adapters.policy.train import clone
from training.adapters.text.data import rendered
from training.adapters.text.search import embed

pytestmark = pytest.mark.usefixtures("engines")
ROOT = Path(__file__).parents[1]


def test_an_earlier_frame_changes_the_newest_registers(clip):
    network = Network(Settings())
    a, b, c, d = (cv2.resize(frame.image, (256, 192)) for frame in clip[::40])
    same, again, other = (network.predict_images(window).tokens[1:] for window in ([a, b, d], [a, b, d], [a, c, d]))
    np.testing.assert_array_equal(same, again)
    assert np.linalg.norm(other - same) > 0.01 * np.linalg.norm(same)


def test_the_fingerprint_covers_weights_and_window_rule(tiny):
    choices = [
        {},
        {"model": str(tiny["causal"])},
        {"window": 4},
        {"window_rule": "stamps"},
        {"window_rule": "stamps", "window_period": 0.5},
    ]
    assert len({Network(Settings(**choice)).fingerprint for choice in choices}) == len(choices)
    assert Network(Settings(backend="torch", max_voxels=5000)).fingerprint == Network(Settings()).fingerprint


@pytest.fixture(scope="module")
def episodes(tmp_path_factory, engines):
    """The first and the second lap of a drive. The action is where the robot is."""
    from omega_core.cli.main import main

    folders = []
    for indices in (range(0, 50), range(140, 180)):
        world, folder = worlds.drive().pick(indices), tmp_path_factory.mktemp("episode")
        options = ["--out", str(folder), "--window-period", "0.1"]
        assert main(["registers", str(world.save(folder / "footage")), *options]) == 0
        lines = (
            f"{format_stamp(int(stamp) + 20_000_000)} {pose[0, 2]} {pose[1, 2]}\n"
            for stamp, pose in zip(world.stamps, world.poses, strict=True)
        )
        (folder / "actions.txt").write_text("".join(lines))
        folders.append(folder)
    return folders


def test_actions_are_joined_by_stamp_to_complete_windows_only(episodes):
    records = read_registers(episodes[0] / "registers.omega").records
    data = Demonstrations(episodes[:1])
    first = int(records["complete"].argmax())
    assert 0 < first < 8
    assert len(data) == 50 - first
    np.testing.assert_array_equal(data[0][0], records[first]["registers"])
    np.testing.assert_allclose(data[0][1], worlds.drive().poses[first, :2, 2], atol=1e-6)
    with pytest.raises(OmegaError, match="no action"):
        Demonstrations(episodes, tolerance=0.01)


@pytest.fixture(scope="module")
def demonstration(tmp_path_factory):
    world = worlds.drive().pick(range(6))
    return write_bag(tmp_path_factory.mktemp("bag") / "bag", world.frames, world=world)


@pytest.mark.parametrize(
    ("topic", "rest"), [("/servo", [0, 0, 0, 0, -0.5]), ("/joints", [7])], ids=["twist", "joints in any order"]
)
def test_one_option_makes_an_episode_of_a_bag(demonstration, tmp_path, omega, topic, rest):
    options = "--actions", topic, "--window", 2, "--window-period", 0.1, "--backend", "torch"
    assert omega("reconstruct", demonstration, "--out", tmp_path, *options)[0] == 0
    complete = np.flatnonzero(read_registers(tmp_path / "registers.omega").records["complete"])
    assert len(complete) >= 4
    np.testing.assert_array_equal(Demonstrations([tmp_path]).actions, [[index, *rest] for index in complete])


@pytest.mark.parametrize(("topic", "rest"), [("/cmd_vel", [0, 0, 0, 0, -0.5]), ("/commands", [7])])
def test_commands_with_no_header_get_the_time_of_recording(demonstration, tmp_path, omega, topic, rest):
    assert omega("reconstruct", demonstration, "--out", tmp_path, "--actions", topic)[0] == 0
    stamps, values = read_series(tmp_path / "actions.txt")
    np.testing.assert_array_equal(stamps, worlds.drive().stamps[:6] + 10**10)
    np.testing.assert_array_equal(values, [[index, *rest] for index in range(6)])


@pytest.mark.parametrize(("topic", "words"), [("/mixed", "not finite numbers for ['joint0']"), ("/odom", "Twist or")])
def test_a_topic_that_is_not_one_kind_of_action_is_refused_at_once(demonstration, tmp_path, refused, topic, words):
    assert words in refused("reconstruct", demonstration, "--out", tmp_path / "out", "--actions", topic)
    assert not (tmp_path / "out").exists()


def test_a_policy_learns_and_is_saved_with_its_fingerprint(episodes, tmp_path, omega):
    status, said, _ = omega("train", "policy", *episodes, "--out", tmp_path / "policy", "--steps", 150)
    error, constant = (float(said.split(word)[1].split()[0].rstrip(":")) for word in ("action error", "scores"))
    assert status == 0
    assert error < 0.6 * constant
    assert (
        Policy.load(tmp_path / "policy").config.fingerprint
        == read_registers(episodes[0] / "registers.omega").header["fingerprint"]
    )


def test_registers_alone_equal_a_reconstructions_and_join_a_state_and_a_chunk(demonstration, tmp_path, omega, refused):
    options = "--actions", "/servo", "--window", 3, "--window-period", 0.1, "--backend", "torch"
    assert omega("reconstruct", demonstration, "--out", tmp_path / "whole", *options)[0] == 0
    assert omega("registers", demonstration, "--out", tmp_path / "alone", *options, "--state", "/joints")[0] == 0
    for name in ("registers.omega", "actions.txt"):
        assert (tmp_path / "alone" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    data = Demonstrations([tmp_path / "alone"], tolerance=0.05, chunk=3)
    np.testing.assert_array_equal(data.chunks[-3:, :, 0], [[3, 4, 5], [4, 5, np.nan], [5, np.nan, np.nan]])
    assert (data.states[-1].tolist(), data.period) == ([5, 7], 0.1)
    assert "holds a reconstruction" in refused("registers", demonstration, "--out", tmp_path / "whole")


def test_a_policy_uses_its_state_and_predicts_each_step_of_a_chunk(tmp_path):
    torch.manual_seed(0)
    registers, states = torch.randn(400, 4, 8), torch.cat([100 + torch.randn(400, 1), torch.zeros(400, 1)], 1)
    chunks = torch.stack([states[:, :1] - 100, 100 - states[:, :1], registers[:, 0, :1]], 1)
    chunks[::2, 2] = torch.nan
    clone(registers.__getitem__, chunks, "own", 250, 0, states, 0.1).save(tmp_path / "policy")
    policy, seen = Policy.load(tmp_path / "policy"), registers[0].numpy()
    np.testing.assert_allclose(policy.plan(seen, [101, 0.01])[:2, 0], [1, -1], atol=0.2)
    with pytest.raises(OmegaError, match="a state of 2 numbers, not 0"):
        policy.act(seen)


def test_a_stopped_policy_is_saved_beside_a_finished_one(episodes, tmp_path, omega, monkeypatch):
    command = "train", "policy", *episodes, "--out", tmp_path / "policy.safetensors", "--steps", 2
    assert [omega(*command)[0] for _ in range(2)] == [0, 0]
    finished, forward = (tmp_path / "policy.safetensors").read_bytes(), Policy.forward
    monkeypatch.setattr(Policy, "forward", lambda *inputs: signal.raise_signal(signal.SIGTERM) or forward(*inputs))
    status, said, warned = omega(*command)
    assert (status, (tmp_path / "policy.safetensors").read_bytes()) == (128 + signal.SIGTERM, finished)
    assert "stopped after step 1 of 2" in warned
    assert Policy.load(Path(said.split()[-1])).config.actions == 2


@pytest.mark.parametrize("command", [("policy", "one", "two"), ("text", "--rendered", 5)])
def test_an_adapter_replaces_no_file_but_its_own(tmp_path, refused, tiny, command):
    for content in (b"mine", tiny["causal"].read_bytes()):
        (tmp_path / "out.safetensors").write_bytes(content)
        assert "another --out" in refused("train", *command, "--out", tmp_path / "out.safetensors")
        assert (tmp_path / "out.safetensors").read_bytes() == content


def test_files_of_format_1_must_be_finite(tmp_path):
    data = (ROOT / "tests/data/format-1/registers.omega").read_bytes()
    (tmp_path / "registers.omega").write_bytes(data[:-4] + np.float32("nan").tobytes())
    with pytest.raises(OmegaError, match="record 2 is not finite"):
        read_registers(tmp_path / "registers.omega")
    policy, registers = Policy(PolicyConfig("own", 8, 2)).eval(), np.ones((16, 8), np.float32)
    config = {"fingerprint": "own", "register_width": 8, "actions": 2, "width": 64, "blocks": 2}
    metadata = {"format": "omega-policy", "format_version": "1", "config": json.dumps(config)}
    save_file(policy.state_dict(), tmp_path / "policy", metadata)
    np.testing.assert_allclose(Policy.load(tmp_path / "policy").act(registers), policy.act(registers), atol=1e-6)
    save_file(policy.state_dict() | {"action_mean": torch.full([2], torch.inf)}, tmp_path / "policy", metadata)
    with pytest.raises(OmegaError, match="not finite"):
        Policy.load(tmp_path / "policy")


def test_registers_from_the_motion_rule_or_a_cut_file_are_refused(episodes, tmp_path, refused):
    assert "--window-rule stamps" in refused(
        "train", "policy", ROOT / "tests/data/format-1", episodes[0], "--out", tmp_path / "policy"
    )
    (tmp_path / "registers.omega").write_bytes((episodes[0] / "registers.omega").read_bytes()[:-9])
    assert "damaged" in refused("train", "policy", tmp_path, episodes[0], "--out", tmp_path / "policy")


def test_the_projector_feeds_any_transformer():
    stream = RegisterProjector(768, 32)(torch.randn(2, 5, 32), torch.randn(2, 16, 768))
    assert torch.nn.TransformerEncoderLayer(32, 4, batch_first=True)(stream).shape == (2, 21, 32)


@pytest.mark.parametrize(("actions", "more"), [(2, {}), (6, {"state": 6, "chunk": 3, "period": 0.2})])
def test_the_example_node_acts_only_on_fresh_complete_registers_of_its_own_fingerprint(tmp_path, actions, more):
    pytest.importorskip("omega_ros.msg")
    from geometry_msgs.msg import Twist
    from nav_msgs.msg import Odometry
    from omega_ros.msg import Registers

    from omega_ros.harness import Harness
    from omega_ros.headers import header

    policy, commands = Policy(PolicyConfig("own", 8, actions, **more)).eval(), []
    policy.save(tmp_path / "policy")
    with Harness() as harness:
        harness.callback(subprocess.Popen([sys.executable, ROOT / "examples/policy_node.py", tmp_path / "policy"]).kill)
        publisher = harness.node.create_publisher(Registers, "/omega/registers", 1)
        wheels, state = harness.node.create_publisher(Odometry, "/odom", 10), [0.5, 0, 0, 0, 0, 0] if more else []
        harness.node.create_subscription(Twist, "/cmd_vel", lambda twist: commands.append(twist.linear.x), 10)
        harness.wait(lambda: commands and publisher.get_subscription_count(), "the policy node")

        def moves(age=0, odometry=True, **changes):
            commands.clear()
            fields = {"data": [1.0] * 128, "shape": [16, 8], "complete": True, "fingerprint": "own"} | changes
            for _ in range(8):
                publisher.publish(Registers(header=header(harness.now() - age * 10**9, ""), **fields))
                if odometry:
                    message = Odometry(header=header(harness.now(), ""))
                    message.twist.twist.linear.x = 0.5
                    wheels.publish(message)
                harness.spin(0.1)
            return any(commands)

        assert not (state and moves(odometry=False))
        assert [moves(fingerprint="other"), moves(age=2), moves(complete=False), moves()] == [False, False, False, True]
        plan = policy.plan(np.ones((16, 8), np.float32), state)[:, 0]
        harness.wait(lambda: commands[-1] == 0, "a stop once registers cease")
        assert list(dict.fromkeys(filter(None, commands))) == pytest.approx(plan, abs=1e-5)


def test_the_text_head_learns_and_search_finds_the_moment(tmp_path, omega, refused, clip):
    from training.adapters.text.model import DEFAULT_ENCODER, SentenceEncoder

    try:
        SentenceEncoder(DEFAULT_ENCODER)
    except OmegaError as error:
        pytest.skip(str(error))
    captions = ["a room with chairs", "a desk by a sofa"]
    worlds.drive().pick(range(60)).save(tmp_path / "drive")
    spans = [
        (str(name), caption, start)
        for name, caption in zip(["drive", CLIP], captions, strict=True)
        for start in range(5)
    ]
    lines = (
        json.dumps({"input": name, "caption": caption, "start": start, "end": start + 0.9})
        for name, caption, start in spans
    )
    (tmp_path / "captions.jsonl").write_text("\n".join(lines))
    model = tmp_path / "text.safetensors"
    status, said, _ = omega("train", "text", "--captions", tmp_path / "captions.jsonl", "--out", model, "--steps", 25)
    assert status == 0
    assert "top-1 100.0% (chance 50.0%)" in said
    assert model.stat().st_size < 17e6
    (tmp_path / "both").mkdir()
    for index, frame in enumerate(worlds.drive().frames[:30] + clip[:90:3]):
        cv2.imwrite(str(tmp_path / f"both/{index}.jpg"), cv2.resize(frame.image[..., ::-1], (384, 288)))
    found = [float(omega("search", tmp_path / "both", caption, "--model", model)[1].split()[0]) for caption in captions]
    assert found[0] <= 3 <= found[1] != found[0]  # the window that ends at 3 s holds a frame of each
    assert "names no sentence encoder" in refused("search", CLIP, "a sofa")
    query = "search", tmp_path / "both", captions[1], "--model"
    program = "import sys; sys.modules.update(torch=None, av=None); import omega_core.__main__"
    cached = subprocess.run([sys.executable, "-c", program, *query, model], capture_output=True, text=True, check=True)
    assert omega("train", "merge", model, "--out", whole := tmp_path / "whole.safetensors")[0] == 0
    assert omega(*query, whole)[1] == cached.stdout
    encoder = SentenceEncoder(DEFAULT_ENCODER)
    np.testing.assert_allclose(embed(captions[0], DEFAULT_ENCODER), encoder.embed(captions)[0], atol=1e-5)
    for index in range(15):
        (tmp_path / f"both/{index}.jpg").unlink()
    assert omega(*query, model)[1] != cached.stdout
    model.touch()
    assert "other weights" in refused(*query, model, "--backbone", whole)


def test_scores_against_a_models_own_labels_are_not_called_accuracy(tiny, omega, tmp_path):
    labels = worlds.drive().pick(range(20)).save(tmp_path / "labels")
    options = (
        "--model",
        tiny["causal"],
        "--data",
        labels,
        "--steps=1",
        "--validation-steps=1",
        "--frames=2",
        "--batch=2",
    )
    command = "train", "supervised", *options, "--aspects=1.33", "--precision=float32", "--out"
    assert "held out" in (said := omega(*command, tmp_path / "measured")[1])
    assert "not accuracy" not in said
    (labels / "labels.json").write_text('{"licence": "Apache-2.0"}')
    assert "agreement with them, not accuracy" in omega(*command, tmp_path / "own")[1]


def test_generated_captions_name_the_colour_in_view():
    for clip in rendered(12, PRESETS["small"]):
        if clip.caption.split()[1] in ("red", "green", "blue"):
            pixels = clip.images[0].astype(int)
            assert (
                (pixels.argmax(2) == ["red", "green", "blue"].index(clip.caption.split()[1]))
                & (np.ptp(pixels, axis=2) > 50)
            ).mean() > 0.01


def test_the_motion_mask_finds_a_walker_and_little_else():
    assert np.mean(scene_scores(1, walker=True)[0]) > 0.35
    assert np.mean(scene_scores(1, walker=False)[1]) < 0.03
