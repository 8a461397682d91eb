"""Reading a LeRobot v3 dataset's episodes."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from omega_core.errors import OmegaError, first_line
from omega_core.io.tables import read_text

INFO, STATS, EPISODES = Path("meta/info.json"), Path("meta/stats.json"), "meta/episodes/*/*.parquet"


class Dataset:
    def __init__(self, root: Path) -> None:
        self.root = root
        with self._reading():
            self.info: dict[str, Any] = json.loads(read_text(root / INFO))
            version, storage = self.info["codebase_version"], self.info.get("storage_format") or "lerobot"
            if not version.startswith("v3.") or storage != "lerobot":
                raise OmegaError(
                    f"{root} is a {version} {storage} dataset: convert it to v3.0 with LeRobot's own script"
                )
            self.fps, self.features = float(self.info["fps"]), self.info["features"]
            self.episodes: dict[int, dict[str, Any]] = {}
            """Each one's row of the metadata, by its index."""
            for path in sorted(root.glob(EPISODES)):
                columns = [name for name in pq.read_schema(path).names if not name.startswith("stats/")]
                self.episodes |= {row["episode_index"]: row for row in pq.read_table(path, columns=columns).to_pylist()}
            if not self.episodes or len(self.episodes) != self.info["total_episodes"]:
                raise ValueError(f"it describes {len(self.episodes)} of {self.info['total_episodes']} episodes")

    def cameras(self, chosen: list[str]) -> list[str]:
        """The keys of those that are named, in full or by their last part; else of all but depth cameras."""
        keys = [
            key for key, about in self.features.items() if about["dtype"] in ("video", "image") and not _is_depth(about)
        ]
        known = {key.rpartition(".")[2]: key for key in keys} | {key: key for key in keys}
        if not keys or not known.keys() >= set(chosen):
            raise OmegaError(f"choose among the cameras of {self.root}: {', '.join(keys) or 'it has none'}")
        return list(dict.fromkeys(known[name] for name in chosen)) or keys

    def data_file(self, episode: int) -> Path:
        return self._file("data", "data", episode)

    def video_file(self, episode: int, camera: str) -> Path | None:
        return (
            self._file("video", f"videos/{camera}", episode, camera)
            if self.features[camera]["dtype"] == "video"
            else None
        )

    def images(self, episode: int, camera: str) -> Iterator[tuple[int, np.ndarray]]:
        """For each of the episode's rows: how many periods it is from the start, and the camera's RGB."""
        with self._reading():
            video = self.video_file(episode, camera)
            columns, own = ["timestamp", *[camera] * (video is None)], [("episode_index", "=", episode)]
            rows = pq.read_table(self.root / self.data_file(episode), columns=columns, filters=own)
            steps = (rows["timestamp"].to_numpy() * np.float64(self.fps)).round().astype(int).tolist()
            if len(steps) != self.episodes[episode]["length"] or (np.diff(steps) <= 0).any():
                raise ValueError(f"the rows of episode {episode} are not all there, or not in order of time")
            if video:
                yield from self._decoded(video, self.episodes[episode][f"videos/{camera}/from_timestamp"], steps)
            else:
                for step, cell in zip(steps, rows[camera], strict=True):
                    yield step, np.asarray(Image.open(io.BytesIO(cell["bytes"].as_py())).convert("RGB"))

    def _decoded(self, video: Path, start: float, steps: list[int]) -> Iterator[tuple[int, np.ndarray]]:
        """One file holds many episodes, end to end."""
        with av.open((self.root / video).absolute().as_posix()) as container:
            container.seek(int(start * av.time_base))
            frames = ((round(((frame.time or 0) - start) * self.fps), frame) for frame in container.decode(video=0))
            for step in steps:
                at, frame = next((each for each in frames if each[0] >= step), (None, None))
                if frame is None or at != step:
                    raise ValueError(f"{video} has no frame at {start + step / self.fps:.3f} s")
                yield step, frame.to_ndarray(format="rgb24")

    def _file(self, kind: str, prefix: str, episode: int, camera: str = "") -> Path:
        with self._reading():
            place = {name: self.episodes[episode][f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
            path = Path(self.info[f"{kind}_path"].format(video_key=camera, **place))
            if path.is_absolute() or ".." in path.parts or not (self.root / path).is_file():
                raise ValueError(f"{path} is not in it")
            return path

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            pa.ArrowException,
            av.FFmpegError,
        ) as error:
            raise OmegaError(f"{self.root} is damaged, or not a whole LeRobot dataset ({first_line(error)})") from error


def _is_depth(about: dict[str, Any]) -> bool:
    notes = (about.get("info") or {}) | (about.get("video_info") or {})
    return bool(notes.get("is_depth_map") or notes.get("video.is_depth_map"))
