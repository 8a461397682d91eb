"""A copy of a dataset with the registers added. Each episode is kept as it is done, so a stopped run can go on."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from omega_core.errors import OmegaError
from omega_core.io.atomic import replacing
from omega_core.io.tables import read_text
from omega_core.lerobot.dataset import EPISODES, INFO, STATS, Dataset
from omega_core.lerobot.feature import FILE_NAME, Feature

PROGRESS = ".omega-progress"
QUANTILES = (1, 10, 50, 90, 99)

Stats = dict[str, np.ndarray]


class Copy:
    """`meta/info.json` comes last, so LeRobot cannot open one that is unfinished."""

    def __init__(self, source: Dataset, feature: Feature, out: Path) -> None:
        self.source, self.feature, self.out = source, feature, out
        if feature.name in source.features:
            raise OmegaError(f"{source.root} already has {feature.name}: give another name with --feature")
        if out.resolve().is_relative_to(source.root.resolve()):
            raise OmegaError(f"{out} is inside the dataset, which is left as it is: choose another --out")
        for episode in source.episodes:  # each refuses a file that is missing
            source.data_file(episode)
            for camera in feature.cameras:
                source.video_file(episode, camera)
        files = sorted(path.relative_to(source.root) for path in source.root.rglob("*") if path.is_file())
        self._files = [name for name in files if not any(part.startswith(".") for part in name.parent.parts)]
        sizes = [(name.as_posix(), (source.root / name).stat().st_size) for name in self._files]
        job = hashlib.sha256(repr((feature, source.info, sizes)).encode()).hexdigest()[:16]
        self._progress, self._mark = out / PROGRESS, out / f".omega-job-{job}"
        if not self._mark.exists() and out.exists() and any(out.iterdir()):
            raise OmegaError(
                f"{out} is not empty, nor from a run with this dataset and these options: choose another --out"
            )

    @property
    def is_finished(self) -> bool:
        return (self.out / INFO).exists()

    def pending(self) -> list[tuple[str, int]]:
        """Cameras and episodes."""
        pairs = ((camera, episode) for camera in self.feature.cameras for episode in self.source.episodes)
        return [] if self.is_finished else [pair for pair in pairs if not self._kept(*pair).exists()]

    def keep(self, camera: str, episode: int, registers: np.ndarray) -> None:
        """(frames, registers, width)."""
        self.out.mkdir(parents=True, exist_ok=True)
        self._mark.touch()
        with replacing(self._kept(camera, episode)) as scratch:
            np.save(scratch, registers.reshape(len(registers), -1))

    def finish(self) -> None:
        if not self.is_finished:
            self._write()
        shutil.rmtree(self._progress, ignore_errors=True)

    def _write(self) -> None:
        root, name = self.source.root, self.feature.name
        data, stats = set(map(self.source.data_file, self.source.episodes)), {}
        for episode in self.source.episodes:
            stats[episode] = _stats(self._values(episode))
        for file in (file for file in self._files if file not in (INFO, STATS, Path(FILE_NAME))):
            with replacing(self.out / file) as scratch:
                if file in data:
                    _write_groups(scratch, self._with_registers(pq.read_table(root / file)))
                elif file.match(EPISODES):
                    pq.write_table(_with_stats(pq.read_table(root / file), name, stats), scratch)
                else:  # not a link, through which LeRobot's own tools could change the original
                    shutil.copyfile(root / file, scratch)
        whole, before = (
            _merged(list(stats.values())),
            json.loads(read_text(root / STATS)) if (root / STATS).exists() else {},
        )
        about = {"dtype": "float32", "shape": [len(whole["mean"])], "names": None}
        for file, text in {
            Path(FILE_NAME): self.feature.to_json(),
            STATS: json.dumps(before | {name: {key: value.tolist() for key, value in whole.items()}}),
            INFO: json.dumps(self.source.info | {"features": self.source.features | {name: about}}, indent=4),
        }.items():
            with replacing(self.out / file) as scratch:
                scratch.write_text(text)

    def _with_registers(self, table: pa.Table) -> Iterator[pa.Table]:
        """An episode at a time."""
        start = 0
        for episode, rows in groupby(table["episode_index"].to_pylist()):
            values, count = self._values(episode), len(list(rows))
            if count != len(values):
                raise OmegaError(f"the rows of episode {episode} in {self.source.root} are not together")
            column = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
            part, start = table.slice(start, count).append_column(self.feature.name, column), start + count
            yield part.replace_schema_metadata(
                _described(table.schema.metadata or {}, self.feature.name, values.shape[1])
            )

    def _values(self, episode: int) -> np.ndarray:
        return np.hstack([np.load(self._kept(camera, episode)) for camera in self.feature.cameras])

    def _kept(self, camera: str, episode: int) -> Path:
        return self._progress / f"{self.feature.cameras.index(camera)}-{episode}.npy"


def _write_groups(path: Path, tables: Iterable[pa.Table]) -> None:
    first = next(tables := iter(tables))
    with pq.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _described(metadata: dict[bytes, bytes], name: str, length: int) -> dict[bytes, Any]:
    """Hugging Face keeps its own list of a file's columns."""
    if b"huggingface" not in metadata:
        return metadata
    about = json.loads(metadata[b"huggingface"])
    about["info"]["features"][name] = {
        "feature": {"dtype": "float32", "_type": "Value"},
        "length": length,
        "_type": "List",
    }
    return metadata | {b"huggingface": json.dumps(about)}


def _stats(values: np.ndarray) -> Stats:
    stats = {"min": values.min(0), "max": values.max(0), "mean": values.mean(0, float), "std": values.std(0, float)}
    stats |= {f"q{q:02}": row for q, row in zip(QUANTILES, np.percentile(values, QUANTILES, 0), strict=True)}
    return {key: value.astype(np.float32) for key, value in stats.items()} | {"count": np.array([len(values)])}


def _merged(episodes: list[Stats]) -> Stats:
    """Quantiles are the mean of the episodes', so they are approximate."""
    counts = np.array([each["count"][0] for each in episodes])
    stack = {key: np.array([each[key] for each in episodes]) for key in episodes[0]}
    whole = {key: np.average(rows, 0, counts) for key, rows in stack.items()}
    spread = np.sqrt(np.average(stack["std"] ** 2 + (stack["mean"] - whole["mean"]) ** 2, 0, counts))
    return whole | {
        "min": stack["min"].min(0),
        "max": stack["max"].max(0),
        "std": spread,
        "count": counts.sum(keepdims=True),
    }


def _with_stats(table: pa.Table, name: str, stats: dict[int, Stats]) -> pa.Table:
    rows = [stats[episode] for episode in table["episode_index"].to_pylist()]
    for key in rows[0]:
        table = table.append_column(f"stats/{name}/{key}", pa.array([row[key] for row in rows]))
    return table.replace_schema_metadata()
