import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import OpenEXR
import pytest
import torch
from safetensors.torch import load_file

from omega_core.demo import CLIP
from omega_core.geometry import transforms as tf
from omega_core.geometry.camera import Pinhole
from omega_core.io.tables import read_trajectory
from omega_core.network.backends import machine
from omega_core.network.model import catalogue, checkpoint
from omega_core.network.model.config import PRESETS
from omega_core.network.model.omega import Output
from omega_core.offline import metrics
from tests import worlds
from tests.bags import write_bag
from tests.conftest import shared
from training import losses
from training.config import Data, read_recipe
from training.data.batches import Batches, stack
from training.data.scenes import Scenes
from training.data.sources import open_source
from training.recipes.objective import Objective
from training.rendering import outdoors

SIZES = {
    "width": 32,
    "heads": 2,
    "encoder_blocks": 1,
    "rounds": 2,
    "register_rounds": [],
    "causal": False,
    "camera_heads": 2,
}
SIZES |= {
    "tap_rounds": [0, 0, 1, 1],
    "tap_channels": [8] * 4,
    "dense_channels": 8,
    "resolution": 56,
    "licence": "Teacher's",
}
SMALL = ["--aspects=1.33", "--frames=2", "--batch=4", "--no-checkpointing"]


@pytest.fixture(scope="module")
def tum(tmp_path_factory):
    return worlds.drive().pick(range(40)).save(tmp_path_factory.mktemp("data") / "tum")


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """A tiny network with global attention, trained on rendered scenes."""
    from training.trainer import Trainer

    fields = {
        "preset": "small",
        "sizes": SIZES,
        "steps": 300,
        "pool": 100,
        "learning_rate": 4e-3,
        "encoder_share": 1,
        "augment": False,
        "precision": "float32",  # so that the learning tests start alike on every processor
    }
    fields |= {"out": tmp_path_factory.mktemp("teacher"), "data": ["rendered"], "aspects": [1.33], "frames": [2]}
    return Trainer(read_recipe("supervised", fields)).run()


@pytest.fixture
def train(omega, tmp_path):
    def run(*arguments, out="run"):
        status, _, errors = omega("train", *arguments, "--out", tmp_path / out, "--precision=float32", *SMALL)
        assert status == 0, errors
        return json.loads((tmp_path / out / "report.json").read_text())

    return run


def assert_consistent(sample, least=0.3):
    """The first frame's points land on the same depth and colour in the last."""
    height, width = sample.depth.shape[1:]
    camera = Pinhole(width, height, *sample.focal)
    known = np.isfinite(sample.depth[0]) & (sample.depth[0] > 0)
    points = tf.apply(
        tf.invert(sample.poses[-1]) @ sample.poses[0], camera.unproject(np.where(known, sample.depth[0], 0))[known]
    )
    pixels = camera.project(points)
    there = camera.sample(sample.depth[-1], pixels)
    seen = camera.contains(pixels) & (there > 0)
    assert seen.sum() > least * known.sum() > 0
    assert np.median(np.abs(there[seen] / points[seen, 2] - 1)) < 0.02
    assert (
        np.median(np.abs(camera.sample(sample.images[-1], pixels)[seen].astype(int) - sample.images[0][known][seen]))
        < 8
    )


def as_authors(folder, world):
    names = [f"{index:03}.png" for index in range(len(world.poses))]
    for kind in ("images", "depths"):
        (folder / kind).mkdir()
    for name, picture in zip(names, world.pictures, strict=True):
        cv2.imwrite(str(folder / "images" / name), picture.image[..., ::-1])
        OpenEXR.File({}, {"Y": picture.depth}).write(str(folder / "depths" / name.replace("png", "exr")))
    (folder / "image_names.json").write_text(json.dumps(names))
    np.save(folder / "cam_from_worlds.npy", tf.invert(world.poses)[:, :3])
    np.save(folder / "intrinsics.npy", np.tile(worlds.LENS.matrix, (len(names), 1, 1)))


def as_photographs(folder, world):
    for index, picture in enumerate(world.pictures):
        cv2.imwrite(str(folder / f"{index}.jpg"), picture.image[..., ::-1])
        cv2.imwrite(str(folder / f"{index}.png"), (1000 * picture.depth).astype(np.uint16))
    (folder / "intrinsics.txt").write_text("300 300 191.5 143.5")


@pytest.mark.parametrize("kind", ["tum", "authors", "colmap", "bag", "photographs", "archive", "rendered"])
def test_every_adapter_gives_geometry_that_holds(tmp_path, tum, omega, kind):
    world, data = worlds.drive().pick(range(12)), {"path": str(tmp_path), "stride": 2}
    if kind in ("authors", "photographs"):
        {"authors": as_authors, "photographs": as_photographs}[kind](tmp_path, world)
    elif kind == "colmap":
        omega("reconstruct", tum, "--out", tmp_path, "--camera", tum / "intrinsics.txt", "--save", "colmap")
        data |= {"path": str(tmp_path / "colmap"), "stride": 1}
    elif kind == "bag":
        data |= {
            "path": str(write_bag(tmp_path / "bag", world.frames, world=world)),
            "depth_topic": "/cam/depth",
            "pose_topic": "/pose",
        }
    else:
        data["path"] = str(tum if kind == "tum" else shared("data/training.npz") if kind == "archive" else kind)
    source = open_source(Data(**data), labels=True)
    for seed in range(3):
        sample = source.sample(np.random.default_rng(seed), 2, (160, 128), held_out=False)
        assert (sample.images.shape, sample.depth.shape) == ((2, 128, 160, 3), (2, 128, 160))
        assert_consistent(sample, 0.05 if kind == "colmap" else 0.3)


def test_the_end_of_a_recording_is_held_out(tum):
    source, world = open_source(Data(path=str(tum)), labels=True), worlds.drive()
    for held_out, allowed in ((False, range(34)), (True, range(34, 40))):
        poses = np.concatenate(
            [source.sample(np.random.default_rng(seed), 4, (64, 48), held_out).poses for seed in range(30)]
        )
        assert set(np.linalg.norm(poses[:, None, :3, 3] - world.poses[:40, :3, 3], axis=2).argmin(1)) <= set(allowed)


@pytest.mark.parametrize("causal", [False, True])
def test_the_loss_is_least_at_the_truth(causal):
    source = open_source(Data(path="rendered"), labels=True)
    batch = stack([source.sample(np.random.default_rng(seed), 3, (128, 96), False) for seed in (1, 2, 3, 7)])
    targets = losses.true_targets(batch, causal)
    generator = torch.Generator().manual_seed(0)
    assert targets.depth.isinf().any()
    depth = targets.depth.clamp(max=1000)
    places_ = losses.in_first_camera(targets.cameras, targets.depth.clamp(max=1000), 16)
    tokens = torch.sin(
        places_ @ torch.randn(3, 256, generator=generator) * 8 + 6 * torch.rand(256, generator=generator)
    ).unflatten(2, (6, 8))
    truth = Output(targets.cameras, None, [tokens], depth, torch.where(targets.depth.isinf(), 1.0, 20.0))
    least = losses.supervised_losses(truth, targets)
    assert max(least[name].abs() for name in ("camera", "depth", "points", "sky")) < 1e-4
    flipped = truth._replace(cameras=targets.cameras * torch.tensor([1, 1, 1, -1, -1, -1, -1, 1, 1]))
    assert losses.total(losses.supervised_losses(flipped, targets)) == pytest.approx(
        losses.total(least).item(), abs=1e-4
    )
    worse = [truth._replace(cameras=targets.cameras + 0.02 * sign * axis) for axis in torch.eye(9) for sign in (1, -1)]
    worse += [
        truth._replace(depth=depth * factor)
        for factor in (0.95, 1.05, (0.05 * torch.randn(depth.shape, generator=generator)).exp())
    ]
    worse += [
        truth._replace(taps=[tokens.flip(0).roll(1, 1) * torch.randn(tokens.shape, generator=generator)]),
        truth._replace(confidence=20 + 0 * depth),
    ]
    assert all(losses.total(losses.supervised_losses(output, targets)) > losses.total(least) for output in worse)


def test_bfloat16_narrows_the_network_and_leaves_targets_and_outputs_whole(monkeypatch):
    monkeypatch.setattr(machine, "has_bfloat16", lambda device: True)
    source, network = open_source(Data(path="rendered"), labels=True), checkpoint.load()
    batch = stack([source.sample(np.random.default_rng(1), 3, (128, 96), False)])
    narrow, wide = (
        Objective(network, read_recipe("supervised", {"out": ".", "data": ["rendered"], "precision": precision}))
        for precision in ("auto", "float32")
    )
    with torch.no_grad():
        (got, got_targets), (want, want_targets) = narrow.held_out(batch), wide.held_out(batch)
        totals = [losses.total(objective(batch, 0, [0])).item() for objective in (narrow, wide)]
    torch.testing.assert_close(got_targets, want_targets, atol=0, rtol=0)
    assert 0 < (got.depth / want.depth - 1).abs().mean() < 0.01
    assert len(got.depth.unique()) > 0.9 * got.depth.numel()
    assert totals[0] == pytest.approx(totals[1], rel=0.03)


def test_supervised_training_learns(teacher):
    assert teacher["after"]["loss"] < 0.85 * teacher["before"]["loss"]


def test_distillation_wins_back_what_switching_the_layout_costs(teacher, train, omega, tmp_path):
    options = "--data rendered --steps 120 --pool 40 --learning-rate 2e-3 --no-augment --seed 1"
    report = train("distill", "--teacher", teacher["model"], *options.split())
    assert report["before"]["abs_rel"] > 0.01
    assert report["after"]["loss"] < 0.5 * report["before"]["loss"]
    config = catalogue.find(report["model"]).config
    assert config.all_register
    assert not config.causal
    assert config.licence == "Teacher's"
    assert not config.trusted_cameras


def test_a_smaller_causal_student_from_video_runs_on_an_engine(teacher, train, omega, tmp_path):
    sizes = json.dumps(SIZES | {"width": 16, "resolution": 40, "licence": "Own"})
    options = "--preset small --causal --steps 40 --learning-rate 3e-3"
    report = train("distill", "--teacher", teacher["model"], "--data", CLIP, "--sizes", sizes, *options.split())
    config = catalogue.find(report["model"]).config
    assert config.causal
    assert config.width == 16
    assert config.licence == "Teacher's AND Own"
    assert report["after"]["loss"] < report["before"]["loss"]
    assert "matches PyTorch" in omega("build-engine", "--model", report["model"], "--precision", "float32")[1]


def test_self_supervision_steadies_the_answers_and_leaves_the_heads(teacher, train):
    options = "--data rendered --steps 150 --pool 30 --learning-rate 1e-3 --encoder-share 1"
    report = train("self-supervised", "--model", teacher["model"], *options.split())
    assert report["after"]["loss"] < 0.9 * report["before"]["loss"]
    before, after = load_file(teacher["model"]), load_file(report["model"])
    assert {name.split(".")[0] for name in before if not before[name].equal(after[name])} == {"encoder", "aggregator"}


@pytest.mark.parametrize(
    ("part", "changed"),
    [
        ("all", {"encoder", "aggregator", "camera_head", "dense_head"}),
        ("heads", {"camera_head", "dense_head"}),
        ("lora", {"encoder", "aggregator", "camera_head"}),
    ],
)
def test_adapting_on_the_start_of_a_recording_improves_the_rest(teacher, tum, train, omega, tmp_path, part, changed):
    options = f"--train {part} --steps 140 --pool 15 --learning-rate {4e-3 if part == 'lora' else 2e-3}"
    report = train("supervised", "--model", teacher["model"], "--data", tum, *options.split())
    assert report["after"]["loss"] < 0.95 * report["before"]["loss"]
    before = load_file(teacher["model"])
    after = checkpoint.load(report["model"]).state_dict()
    assert {name.split(".")[0] for name in before if not before[name].equal(after[name])} == changed
    assert list((tmp_path / "run/tensorboard").glob("events.*"))
    if part == "lora":
        assert (tmp_path / "run/lora/adapter_model.safetensors").stat().st_size < (
            tmp_path / "run/model.safetensors"
        ).stat().st_size / 3
        omega(
            "train",
            "merge",
            tmp_path / "run/lora",
            "--model",
            teacher["model"],
            "--out",
            tmp_path / "merged.safetensors",
        )
        torch.testing.assert_close(load_file(tmp_path / "merged.safetensors"), after)


def command(tiny, tum, out, *more):
    places = ["--model", tiny["causal"], "--data", tum, "--out", out]
    return [
        "-m",
        "omega_core",
        "train",
        "supervised",
        *map(str, [*places, "--steps=30", "--save-every=5", *SMALL, *more]),
    ]


@pytest.fixture(scope="module")
def uninterrupted(tiny, tum, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    subprocess.run([sys.executable, *command(tiny, tum, out)], check=True)
    return load_file(out / "model.safetensors")


def test_a_killed_run_resumes_to_the_same_weights(tiny, tum, tmp_path, uninterrupted, refused):
    process = subprocess.Popen([sys.executable, *command(tiny, tum, tmp_path)])
    while not (tmp_path / "step-10").exists() and process.poll() is None:
        time.sleep(0.005)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert "another learning_rate" in refused(*command(tiny, tum, tmp_path, "--learning-rate", 1)[2:])
    subprocess.run([sys.executable, *command(tiny, tum, tmp_path, "--checkpointing", "--workers", 1)], check=True)
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), uninterrupted, atol=1e-6, rtol=0)


def test_ctrl_c_saves_the_step_that_it_came_in(tiny, tum, tmp_path, omega, monkeypatch):
    steps = iter(range(1, 99))
    monkeypatch.setattr(Objective, "after_step", lambda _: next(steps) == 3 and signal.raise_signal(signal.SIGINT))
    status, said, _ = omega(*command(tiny, tum, tmp_path, "--validation-steps=1")[2:])
    assert (status, [path.name for path in tmp_path.glob("step-*")]) == (130, ["step-3"])
    assert "step 3 of 30" in said
    assert not load_file(tmp_path / "model.safetensors")["encoder.norm.bias"].equal(
        load_file(tiny["causal"])["encoder.norm.bias"]
    )


def test_sigterm_to_the_whole_group_saves_in_spite_of_workers_and_pycolmap(tiny, tum, tmp_path):
    arguments = command(tiny, tum, tmp_path, "--workers=1", "--steps=100000", "--save-every=1", "--validation-steps=1")
    process = subprocess.Popen([sys.executable, *arguments], start_new_session=True)
    while not list(tmp_path.glob("step-*")) and process.poll() is None:
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM
    assert (tmp_path / f"step-{json.loads((tmp_path / 'report.json').read_text())['step']}").is_dir()


@pytest.mark.parametrize("name", ["report.json", "recipe.json", "lora/mine", "step-7/mine", "partial/mine"])
def test_a_run_refuses_a_folder_with_other_files_under_its_names(tiny, tum, tmp_path, refused, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    assert "in the way" in refused(*command(tiny, tum, tmp_path, "--validation-steps=1")[2:])
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["{}"]


def test_a_run_leaves_what_was_put_among_its_files(tiny, tum, train, tmp_path):
    options = "--model", tiny["causal"], "--data", tum, "--train=lora", "--steps=2", "--validation-steps=1"
    train("supervised", *options, "--minutes", 1e-6)
    (tmp_path / "run/step-1-best").mkdir()
    mine = [tmp_path / "run" / name for name in ("lora/README.md", "step-1/notes", "step-1-best/notes")]
    for path in mine:
        path.write_text("mine")
    assert train("supervised", *options)["step"] == 2
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert list((tmp_path / "run/step-1").iterdir()) == [mine[1]]


def test_the_licence_of_labels_reaches_the_model_and_the_merge(tiny, tum, train, omega, refused, tmp_path):
    labels, base, merged = tmp_path / "labels", tmp_path / "base.safetensors", tmp_path / "merged.safetensors"
    shutil.copytree(tum, labels)
    (labels / "labels.json").write_text('{"licence": "Noncommercial"}')
    network = checkpoint.load(tiny["causal"])
    network.config = replace(network.config, licence="Apache-2.0")
    checkpoint.save(network, base)
    options = "supervised", "--model", base, "--data", labels, "--train=lora", "--steps=1", "--validation-steps=1"
    tuned = train(*options)["model"]
    merge = "train", "merge", tmp_path / "run/lora", "--model", base, "--out"
    assert [omega(*merge, merged)[0] for _ in range(2)] == [0, 0]
    assert [catalogue.find(path).config.licence for path in (tuned, merged)] == ["Noncommercial AND Apache-2.0"] * 2
    assert "starts from" in refused(*merge, base)
    assert "did not write" in refused(*merge, tuned)
    (labels / "labels.json").write_text("{")
    assert "names no licence" in refused("train", *options, "--out", tmp_path / "other")


def test_two_processes_match_one(tiny, tum, tmp_path, uninterrupted):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={29000 + os.getpid() % 999}",
    ]
    subprocess.run(
        [sys.executable, *launcher, *command(tiny, tum, tmp_path)],
        check=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    start, together = load_file(tiny["causal"]), load_file(tmp_path / "model.safetensors")
    gap, change = (
        sum((uninterrupted[name] - other[name]).abs().sum() for name in start) for other in (together, start)
    )
    assert gap < 0.01 * change


def test_a_run_in_stretches(tiny, tum, train):
    steps = [
        train("supervised", "--model", tiny["causal"], "--data", tum, "--steps", 2, "--minutes", 1e-6)["step"]
        for _ in range(3)
    ]
    assert steps == [1, 2, 2]


def test_a_bad_sample_is_named_and_skipped(tiny, tmp_path, omega):
    folder = worlds.drive().pick(range(8)).save(tmp_path / "data")
    (folder / "rgb/1.200000.jpg").write_bytes(b"broken")
    status, _, errors = omega(
        "train",
        "supervised",
        "--model",
        tiny["causal"],
        "--data",
        folder,
        "--out",
        tmp_path / "run",
        "--steps",
        5,
        *SMALL,
    )
    assert status == 0
    assert errors.count("skipped a sample") == 1
    assert "1.200000.jpg" in errors


def test_a_loss_that_is_not_finite_overwrites_nothing(tiny, tum, tmp_path, refused):
    assert "not finite" in refused(*command(tiny, tum, tmp_path, "--save-every=1", "--learning-rate=1e4")[2:])
    assert not (tmp_path / "model.safetensors").exists()
    assert all(value.isfinite().all() for value in load_file(next(tmp_path.glob("step-*/model.safetensors"))).values())


def test_bad_recipes_get_one_line(tmp_path, refused):
    (tmp_path / "typo.yaml").write_text("method: supervised\nlearning_rat: 1\ndata: [rendered]\n")
    assert "learning_rat: Extra inputs" in refused("train", "recipe", tmp_path / "typo.yaml", "--out", tmp_path)
    assert "needs --teacher" in refused("train", "distill", "--data", CLIP, "--out", tmp_path)
    assert "omega label" in refused("train", "supervised", "--data", CLIP, "--out", tmp_path)


def test_the_recipe_for_the_bundled_model_draws_from_nothing_but_its_own_data():
    recipe = read_recipe("omega-small", {"out": "."})
    assert [data.path for data in recipe.data] == ["rendered", "training.npz"]
    on_cpu = recipe.model_copy(update={"data": [Data(path="rendered")], "batch": 1})
    batches = Batches(on_cpu, PRESETS["small"])
    assert {batches.finish(batches[step]).images.shape[-2:] for step in range(8)} <= {
        (192, 256),
        (160, 304),
        (256, 192),
    }


def test_longer_windows_come_in_smaller_batches():
    fields = {"out": ".", "data": ["rendered"], "batch": 4, "images": 9, "frames": [2, 3, 4, 12]}
    batches = Batches(read_recipe("supervised", fields), replace(PRESETS["small"], resolution=56))
    shapes = {tuple(batches.finish(batches[step]).images.shape[:2]) for step in range(12)}
    assert shapes == {(4, 2), (3, 3), (2, 4), (1, 12)}


@pytest.mark.parametrize("place", [outdoors.town, outdoors.square, outdoors.park, outdoors.hall])
def test_large_places_have_true_depth_and_sky_only_outdoors(place, monkeypatch):
    monkeypatch.setattr("training.data.scenes.PLACES", {place: 1.0})
    samples = [Scenes().sample(np.random.default_rng(seed), 2, (128, 96), False) for seed in range(5)]
    for sample in samples:
        assert_consistent(sample)
    assert any(np.isinf(sample.depth).any() for sample in samples) == (place is not outdoors.hall)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs PyTorch 2.9")
def test_muon_learns_and_a_frozen_encoder_stays_as_it_was(train, teacher, tum):
    options = "--muon", "--encoder-share=0", "--steps=20", "--learning-rate=2e-3", "--no-augment"
    report = train("supervised", "--model", teacher["model"], "--data", tum, *options)
    before, after = (load_file(each["model"]) for each in (teacher, report))
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    assert "aggregator.frame_blocks.0.qkv.weight" in moved
    assert not any(name.startswith("encoder") for name in moved)
    assert report["after"]["loss"] < 0.9 * report["before"]["loss"]


def test_the_help_gives_each_recipes_whole_first_sentence(omega, capsys):
    with pytest.raises(SystemExit):
        omega("train", "--help")
    assert "training.npz" in capsys.readouterr().out


def test_labelling_prints_none_of_colmaps_log(engines, tmp_path):
    command = [sys.executable, "-m", "omega_core", "label", CLIP, "--out", tmp_path]
    assert ".cc:" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_labels_from_raw_video_are_right_and_can_be_trained_on(engines, tmp_path, omega, refused):
    world = worlds.drive().pick(range(70))
    assert omega("label", world.save(tmp_path / "raw"), "--out", tmp_path / "labels")[0] == 0
    stamps, poses = read_trajectory(tmp_path / "labels/groundtruth.txt")
    indices = worlds.index_of(stamps)
    errors, scale = metrics.aligned_errors(poses, world.poses[indices])
    assert errors.max() < 0.02
    assert float((tmp_path / "labels/intrinsics.txt").read_text().split()[0]) == pytest.approx(300, rel=0.02)
    depth = cv2.imread(str(sorted((tmp_path / "labels/depth").iterdir())[5]), -1) / 5000 * scale
    assert np.abs(depth / cv2.resize(world.pictures[indices[5]].depth, depth.shape[::-1]) - 1)[depth > 0].mean() < 0.05
    assert json.loads((tmp_path / "labels/labels.json").read_text())["labels"] == "model-labelled"
    assert_consistent(
        open_source(Data(path=str(tmp_path / "labels"), stride=1), True).sample(
            np.random.default_rng(0), 2, (160, 128), False
        )
    )
    for name, indices, words in (
        ("still", [0] * 20, "hardly moves"),
        ("cut", [*range(10), *range(60, 66)], "frames were placed"),
    ):
        assert words in refused("label", world.pick(indices).save(tmp_path / name), "--out", tmp_path / "none")
        assert not (tmp_path / "none").exists()


def test_the_gpu_kernel_compiles(monkeypatch):
    """As far as it can with no toolkit. The simulator runs Python, and so accepts calls that the compiler does not."""
    from numba import float32, float64, int64, uint8, void
    from numba.cuda import compiler, dispatcher

    from training.rendering import gpu

    monkeypatch.setattr(dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    arguments = float64[:, ::1], int64[::1], float64[:, ::1], uint8[:, :, ::1], float32[:, :, :, ::1]
    assert "shade" in compiler.compile_cuda(gpu._kernel.py_func, void, arguments, cc=(9, 0)).library.get_llvm_str()


def test_the_gpu_kernel_renders_what_the_cpu_does(tmp_path):
    """On a GPU where there is one, and otherwise in Numba's simulator."""
    scenes, size = Scenes(), (20, 12)
    shots = [scenes.shot(np.random.default_rng(seed), 2, size) for seed in (0, 1, 2)]
    program = f"""
import pickle, sys, torch
from accelerate.utils import send_to_device
from training.data.scenes import Scenes
shots = send_to_device(pickle.load(sys.stdin.buffer), "cuda" if torch.cuda.is_available() else "cpu")
torch.save([each.cpu() for each in Scenes().render(shots)], r"{tmp_path / "gpu.pt"}")
"""
    environment = os.environ | dict.fromkeys(
        ["NUMBA_ENABLE_CUDASIM", "NUMBA_DISABLE_JIT"], str(int(not torch.cuda.is_available()))
    )
    subprocess.run([sys.executable, "-c", program], input=pickle.dumps(scenes.pack(shots)), env=environment, check=True)
    want = stack([scenes.sample(np.random.default_rng(seed), 2, size, False) for seed in (0, 1, 2)])
    assert want.depth.isinf().any()
    torch.testing.assert_close(torch.load(tmp_path / "gpu.pt"), list(want), rtol=1e-4, atol=1 / 255)
