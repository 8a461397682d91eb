"""Registers joined to the robot's state and to its actions, by stamp."""

import bisect
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from omega_core.errors import OmegaError
from omega_core.io import actions, tables
from omega_core.io.registers import FILE_NAME, RegisterFile, read_registers
from omega_core.stamps import SECOND


class Demonstrations(Dataset[tuple[Tensor, Tensor]]):
    """Each episode is a folder with a register file, `actions.txt` and perhaps `state.txt`: stamps, then numbers.

    A frame with a complete window gets the first action at or after its stamp, and the last state at or before it,
    both within `tolerance` seconds. An item is its registers and that action.
    """

    def __init__(self, episodes: Sequence[Path], tolerance: float = 0.1, chunk: int = 1) -> None:
        files = [read_registers(folder / FILE_NAME) for folder in episodes]
        self.header, self._records = files[0].header, [file.records for file in files]
        gaps = np.concatenate([np.diff(records["stamp"]) for records in self._records])
        period = int(np.median(gaps)) if len(gaps) else 0
        self.period = period / SECOND
        """Seconds between the actions of a chunk: the camera's own period."""
        self._index: list[tuple[int, int]] = []
        has_state = any((folder / actions.STATE_FILE_NAME).exists() for folder in episodes)
        chunks: list[np.ndarray] = []
        states: list[np.ndarray] = []
        for number, (folder, file) in enumerate(zip(episodes, files, strict=True)):
            self._check(folder, file, episodes[0])
            stamps = file.records["stamp"]
            ahead = _joined(folder / actions.FILE_NAME, chunks, stamps[:, None] + period * np.arange(chunk), tolerance)
            state = (
                _joined(folder / actions.STATE_FILE_NAME, states, stamps, -tolerance) if has_state else ahead[:, 0, :0]
            )
            joined = np.flatnonzero(file.records["complete"] & np.isfinite(np.c_[ahead[:, 0], state]).all(1))
            if not len(joined):
                raise OmegaError(
                    f"no action in {folder} follows a frame with a complete window{' and a state' * has_state} "
                    f"within {tolerance} s"
                )
            self._index += [(number, row) for row in joined.tolist()]
            chunks.append(ahead[joined])
            states.append(state[joined])
        self.chunks = torch.from_numpy(np.concatenate(chunks)).float()
        """(N, chunk, A), NaN where no action was recorded, as after an episode's end."""
        self.actions = self.chunks[:, 0]
        self.states = torch.from_numpy(np.concatenate(states)).float()
        """(N, S), where S may be 0."""

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        episode, row = self._index[index]
        return torch.tensor(self._records[episode][row]["registers"]), self.actions[index]

    def count_before(self, episode: int) -> int:
        """How many examples come from the episodes before this one."""
        return bisect.bisect(self._index, (episode, -1))

    def registers(self, indices: Tensor) -> Tensor:
        return torch.stack([self[index][0] for index in indices.tolist()])

    def _check(self, folder: Path, file: RegisterFile, first: Path) -> None:
        if file.header["window_rule"] != "stamps":
            raise OmegaError(
                f"{folder} would not match the robot's windows: use `omega registers`, or --window-rule stamps"
            )
        if file.header["fingerprint"] != self.header["fingerprint"]:
            raise OmegaError(f"{folder} has another fingerprint than {first}: extract all with the same options")


def _joined(path: Path, earlier: list[np.ndarray], moments: np.ndarray, reach: float) -> np.ndarray:
    """The table's nearest row within `reach` seconds after each moment, or before it if that is negative; else NaN."""
    stamps, values = tables.read_series(path, earlier[0].shape[-1] if earlier else None)
    rows = np.searchsorted(stamps, moments) if reach >= 0 else np.searchsorted(stamps, moments, "right") - 1
    wait = (stamps[rows := rows.clip(0, len(stamps) - 1)] - moments) / SECOND
    return np.where(((wait >= min(reach, 0)) & (wait <= max(reach, 0)))[..., None], values[rows], np.nan)
