"""`omega search`. The index and an export of the sentence encoder are cached, so a later query needs no PyTorch."""

import argparse
from pathlib import Path

import numpy as np

from omega_core.cli import options
from omega_core.errors import OmegaError
from omega_core.io.sources import open_footage
from omega_core.io.tables import format_stamp
from omega_core.network.backends.cache import Entry
from omega_core.stamps import SECOND

APART = 2 * SECOND
INDEX_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_input(parser)
    parser.add_argument("phrase")
    parser.add_argument("--top", type=int, default=3, help="moments to list")
    parser.add_argument("--backbone", metavar="MODEL", help="the model that the head was trained on, if it has moved")
    where = {name: options.NETWORK[name] for name in ("device", "threads")}
    options.add_settings(parser, {"model": "a head that `omega train text` wrote"} | where)


def run(args: argparse.Namespace) -> None:
    if not args.phrase.strip():
        raise OmegaError("the phrase is empty")

    def index(folder: Path) -> None:
        from training.adapters.text.index import write_index

        write_index(open_footage(args.input, topic=args.topic), options.settings(args), args.backbone, folder / "index")

    entry = Entry("index", INDEX_VERSION, _identity(args.input), args.topic, _identity(Path(args.model)))
    with np.load(entry.ensure(index) / "index.npz") as stored:
        cosines = stored["vectors"] @ embed(args.phrase, str(stored["encoder"]))
        scored = sorted(zip(cosines.tolist(), stored["stamps"].tolist(), strict=True), reverse=True)
    listed: list[int] = []
    for cosine, stamp in scored:
        if len(listed) < args.top and all(abs(stamp - other) >= APART for other in listed):
            listed.append(stamp)
            print(f"{format_stamp(stamp)} s  cosine {cosine:.3f}")


def embed(phrase: str, encoder: str) -> np.ndarray:
    import onnxruntime
    from tokenizers import Tokenizer

    def export(folder: Path) -> None:
        from training.adapters.text.model import SentenceEncoder

        SentenceEncoder(encoder).export(folder)

    folder = Entry("sentences", INDEX_VERSION, _identity(Path(encoder))).ensure(export)
    tokens, plain = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(phrase), onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it runs only once
    session = onnxruntime.InferenceSession(str(folder / "encoder.onnx"), plain, ["CPUExecutionProvider"])
    return session.run(None, {"ids": np.array([tokens.ids]), "mask": np.array([tokens.attention_mask])})[0][0]


def _identity(path: Path) -> object:
    """What changes when a file does, or any file in a folder. A name that is no path stands for itself."""
    if not path.exists():
        return str(path)
    files = sorted(file for file in path.resolve().rglob("*") if file.is_file()) if path.is_dir() else [path.resolve()]
    return [(str(file), (about := file.stat()).st_size, about.st_mtime_ns) for file in files]
