"""The folder that `omega reconstruct` leaves."""

import json
import logging
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.geometry import transforms as tf
from omega_core.geometry.cloud import Cloud
from omega_core.io import actions, registers
from omega_core.io.atomic import replacing
from omega_core.io.owned import OwnedFolder
from omega_core.io.ply import write_ply
from omega_core.io.tables import format_stamp, pose_line
from omega_core.map import file as map_file
from omega_core.offline import colmap, floor_plan, mesh, tracks
from omega_core.offline.report import Gallery, frame_summary, write_report
from omega_core.offline.run import Entry, Piece, Run
from omega_core.offline.unlisted import written_by_a_run
from omega_core.result import Result

log = logging.getLogger("omega")

EXPORTS: dict[str, tuple[str, Callable[[Piece, Path], None]]] = {
    "tracks": ("tracks.npz", tracks.write_tracks),
    "mesh": ("mesh.ply", mesh.write_mesh),
    "grid": ("grid.yaml", floor_plan.write_grid),
}
FILES = {
    "depth": "depth",
    "registers": registers.FILE_NAME,
    "colmap": "colmap",
    **{kind: name for kind, (name, _) in EXPORTS.items()},
    "map": "map.omap",
}
"""What each kind of `--save` adds."""
KINDS = tuple(FILES)
ALWAYS = (r"trajectory(_final)?\.txt", r"cloud(_\d+)?\.ply", r"report\.(json|html)")
REPORT_VERSION = 1


class OutputFolder(OwnedFolder):
    """Nothing in the folder changes before `finish`. `taught` is the text of `actions.txt`, if there is to be one."""

    run: Run
    files: dict[int, Path]

    def __init__(self, folder: Path, save: Collection[str], taught: str = "", inputs: Iterable[Path] = ()) -> None:
        names = [*ALWAYS, *(FILES[kind] for kind in save), *[actions.FILE_NAME] * bool(taught)]
        names += ["grid.pgm"] * ("grid" in save)
        super().__init__(folder, names, partial(written_by_a_run, taught=taught), inputs)
        self.save, self.gallery, self._taught = save, Gallery(), taught
        self._depths = self.scratch / FILES["depth"] if "depth" in save else None
        self._registers: registers.RegisterWriter | None = None
        self._streams = self.enter_context(ExitStack())

    def begin(self, run: Run, files: dict[int, Path], again: Callable[[], Iterable[Frame]]) -> None:
        """`again` reads the input's frames from the start."""
        self.run, self.files, self._again = run, files, again
        if self._depths:
            self._depths.mkdir()
        if self._taught:
            (self.scratch / actions.FILE_NAME).write_text(self._taught)
        if "registers" in self.save:
            file = self._streams.enter_context((self.scratch / FILES["registers"]).open("wb"))
            self._registers = registers.RegisterWriter(file, run.reconstructor.settings)

    def add(self, result: Result) -> None:
        stamp = result.estimate.stamp
        if not result.skipped_depth:
            self.gallery.add(stamp, result.image, result.depth)
        if self._depths and result.estimate.pose is not None:
            np.save(
                self._depths / f"{format_stamp(stamp)}.npy",
                self.run.entries[-1].rectifier.unrectify_depth(result.depth),
            )
        if self._registers and (prediction := result.prediction):
            stamps, complete = [view.stamp for view in prediction.window.views], prediction.window.complete
            self._registers.add(prediction.tokens, stamps, complete, result.estimate.epoch, result.fingerprint)

    def finish(
        self, name: str, seconds: float, warnings: list[str], account: dict[str, int], complete: bool
    ) -> tuple[dict[str, Any], Path]:
        """Write everything else, and put it all in place. Returns what `report.json` holds, and where it is."""
        self._streams.close()
        pieces, placed = self.run.finish(), self.run.placed
        self._write_trajectory("trajectory.txt", placed, lambda entry: entry.live_pose)
        self._write_trajectory("trajectory_final.txt", placed, lambda entry: entry.final_pose)
        self._convert_early_depth(placed)
        cloud = pieces[0].cloud() if pieces else Cloud.empty()
        write_ply(self.scratch / "cloud.ply", cloud)
        for number, piece in enumerate(pieces[1:], 2):
            write_ply(self.scratch / f"cloud_{number}.ply", piece.cloud())
        if len(pieces) > 1:
            warnings.append(
                f"Tracking broke into {len(pieces)} pieces, each with its own origin and unit; cloud.ply is one."
            )
        wanted = "colmap" in self.save and pieces
        originals = colmap.Originals(pieces[0], placed, self.files, self._again) if wanted else None
        summary = self._summary(name, seconds, pieces, len(cloud.points), warnings)
        summary["input_frames"] = account
        for frame, entry in zip(summary["frames"], self.run.entries, strict=True):
            if originals and pieces[0].holds(entry) and entry.estimate.stamp in originals.names:
                frame["colmap_image"] = originals.names[entry.estimate.stamp]
        with replacing(self.scratch / "report.json") as scratch:
            scratch.write_text(json.dumps(summary, indent=1))
        track = {entry.estimate.stamp: entry.final_pose for entry in placed if pieces[0].holds(entry)}
        write_report(self.scratch / "report.html", summary, self.gallery, cloud, track)
        try:
            self._export(pieces)
            if originals:
                colmap.write_model(pieces[0], originals, self.scratch / FILES["colmap"])
        except Exception:
            with suppress(OmegaError, OSError):  # the export's own fault is the one to tell
                log.warning("an export failed; the rest is in %s", self.commit(complete=False))
            raise
        return summary, self.commit(complete and bool(placed))

    def _export(self, pieces: list[Piece]) -> None:
        for kind, (file_name, write) in EXPORTS.items():
            if kind in self.save and pieces:
                write(pieces[0], self.scratch / file_name)
        if "map" in self.save and pieces:
            map_file.save(pieces[0].snapshot, self.run.reconstructor.network.digest, self.scratch / FILES["map"])

    def _write_trajectory(self, name: str, entries: Iterable[Entry], pose: Callable[[Entry], np.ndarray]) -> None:
        with replacing(self.scratch / name) as scratch, scratch.open("w") as file:
            for index, (_, stretch) in enumerate(groupby(entries, lambda entry: entry.origin)):
                file.write("# a new origin and unit from here\n" * (index > 0))
                file.writelines(pose_line(entry.estimate.stamp, pose(entry)) for entry in stretch)

    def _convert_early_depth(self, entries: Iterable[Entry]) -> None:
        """Depth from before the switch to metres is saved in metres too, like its pose."""
        for entry in entries:
            path = self.scratch / FILES["depth"] / f"{format_stamp(entry.estimate.stamp)}.npy"
            factor = tf.scale_of(entry.metric_from_live)
            if factor != 1 and path.exists():
                np.save(path, np.load(path) * np.float32(factor))

    def _summary(
        self, name: str, seconds: float, pieces: list[Piece], points: int, warnings: list[str]
    ) -> dict[str, Any]:
        reconstructor = self.run.reconstructor
        estimates = [entry.estimate for entry in self.run.entries]
        session = pieces[0].session if pieces else self.run.sessions[-1]
        about = session.snapshot.segments[pieces[0].segment] if pieces else None
        first = next((entry for entry in self.run.placed if entry.session is session), self.run.entries[-1])
        frames = [frame_summary(e.stamp, e.state.value, e.reason, e.epoch, e.metric) for e in estimates]
        for frame, entry in zip(frames, self.run.entries, strict=True):
            frame |= {"file": path.name} if (path := self.files.get(entry.estimate.stamp)) else {}
            frame |= {"depth_camera": _depth_camera(entry)} if self.run.adjusted and entry.place else {}
        return {
            "format_version": REPORT_VERSION,
            "input": name,
            "model": Path(reconstructor.settings.model).name,
            "backend": reconstructor.network.backend_name,
            "fingerprint": reconstructor.network.fingerprint,
            "seconds": round(seconds, 2),
            "placed": len(self.run.placed),
            "dropped": self.run.dropped,
            "pieces": len(pieces),
            "keyframes": len(session.snapshot.keyframes),
            "loops": len(session.snapshot.loops),
            "points": points,
            "scale_source": about.scale_source if about else "",
            "up_source": about.up_source if about else "camera",
            "intrinsics": estimates[-1].intrinsics,
            "view": asdict(session.snapshot.camera),
            "depth_camera": _depth_camera(first),
            "warnings": warnings,
            "frames": frames,
        }


def _depth_camera(entry: Entry) -> dict[str, Any]:
    return asdict(entry.learnt(entry.rectifier.raw_grid))
