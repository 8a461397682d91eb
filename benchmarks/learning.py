"""Small runs that show each recipe learning, on held-out data: `python benchmarks/learning.py DIR`.

Everything is rendered and small enough for a CPU. Finished runs in DIR are not repeated.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

from omega_core.geometry.camera import Pinhole
from omega_core.network.model import checkpoint
from training.config import read_recipe
from training.data.batches import Batches
from training.losses import true_targets
from training.rendering import paths, places
from training.rendering.sequence import film, save_tum
from training.scoring import score
from training.trainer import Trainer

TINY = {
    "width": 64,
    "heads": 2,
    "encoder_blocks": 0,
    "rounds": 4,
    "register_rounds": [],
    "causal": False,
    "tap_rounds": [2, 2, 3, 3],
    "tap_channels": [8, 16, 32, 32],
    "dense_channels": 16,
    "camera_heads": 2,
    "resolution": 72,
}
RENDERED = {
    "data": ["rendered"],
    "aspects": [1.33],
    "frames": [2, 3],
    "batch": 6,
    "validation_steps": 25,
    "save_every": 1000,
    "precision": "float32",
}


def train(folder: Path, recipe: str, **fields: Any) -> str:
    if "after" not in (json.loads(path.read_text()) if (path := folder / "report.json").exists() else {}):
        Trainer(read_recipe(recipe, {"out": folder, "checkpointing": False, **fields})).run()
    report = json.loads(path.read_text())
    print(
        f"{folder.name}:",
        ", ".join(f"{name} {value:.3f} -> {report['after'][name]:.3f}" for name, value in report["before"].items()),
    )
    return report["model"]


@torch.no_grad()
def against_the_truth(name: str, network: Any) -> float:
    batches = Batches(read_recipe("supervised", {"out": ".", **RENDERED}), network.config, held_out=True)
    causal = network.config.causal
    held_out = (batches.finish(batches[step]) for step in range(40))
    scores = score((network(batch.images, causal), true_targets(batch, causal)) for batch in held_out)
    print(f"{name} against the truth:", ", ".join(f"{name} {value:.3f}" for name, value in scores.items()))
    return scores["loss"]


def main(root: Path) -> None:
    fast = {**RENDERED, "encoder_share": 1, "augment": False}
    teacher = train(
        root / "teacher", "supervised", **fast, preset="small", sizes=TINY, steps=2400, pool=600, learning_rate=7e-4
    )
    student = train(
        root / "student", "distill", **fast, teacher=teacher, steps=600, pool=200, learning_rate=3e-4, seed=1
    )
    network = checkpoint.load(teacher)
    own = against_the_truth("teacher", network)
    network.aggregator.config = network.config.as_all_register()
    switched = against_the_truth("switched", network)
    distilled = against_the_truth("student", checkpoint.load(student))
    print(f"distillation wins back {(switched - distilled) / (switched - own):.0%} of the loss that switching costs")
    train(
        root / "steadier", "self-supervised", **RENDERED, model=teacher, steps=400, pool=200, learning_rate=3e-4, seed=2
    )

    poses = paths.circuit(160, (3.0, 2.4), height=0.25, laps=0.8)
    if not (root / "drive").exists():
        camera = Pinhole(384, 288, 170.0, 170.0)
        save_tum(
            root / "drive",
            camera,
            poses,
            film(places.room(np.random.default_rng(8), (5.5, 5), poses[:, :3, 3]), camera, poses),
        )
    robot = {
        "data": [str(root / "drive")],
        "aspects": [1.33],
        "frames": [2, 3],
        "batch": 1,
        "steps": 100,
        "validation_steps": 12,
    }
    for part, rate in {"all": 5e-5, "heads": 1e-4, "lora": 5e-4}.items():
        train(root / f"adapted-{part}", "supervised", **robot, train=part, learning_rate=rate)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
