"""Telling our files from the user's in an output folder that has no ledger, as release 0.1.0 left them."""

import json
from pathlib import Path
from typing import Any

from omega_core.io import actions, registers

SAME_RUN = 60
"""Seconds around a run in which its files were last changed."""


def written_by_a_run(folder: Path, taught: str = "") -> list[Path]:
    """Those whose name, first bytes and time all fit its report. `actions.txt` counts only if it holds `taught`."""
    try:
        report, summary = _report(folder)
        signs, ended = _signs(summary), report.stat().st_mtime
        began = ended - summary.get("seconds", 0)
    except (OSError, ValueError, LookupError, TypeError):
        return []

    def fits(path: Path, sign: str) -> bool:
        if not path.is_file() or not began - SAME_RUN <= path.stat().st_mtime <= ended + SAME_RUN:
            return False
        with path.open("rb") as file:
            return sign.encode() in file.read(1024)

    found = [Path(name) for name, sign in signs.items() if fits(folder / name, sign)]
    if not any(name.parent == Path("colmap/images") for name in found):
        found = [name for name in found if name.parts[0] != "colmap"]
    table = folder / actions.FILE_NAME
    return found + [Path(table.name)] * bool(taught and table.is_file() and table.read_bytes() == taught.encode())


def _report(folder: Path) -> tuple[Path, dict[str, Any]]:
    """The demo leaves only the page, which holds the same summary."""
    if (path := folder / "report.json").exists():
        summary = json.loads(path.read_bytes())
        if summary["format_version"] != 1:
            raise ValueError
        return path, summary
    page = folder / "report.html"
    return page, json.JSONDecoder().raw_decode(page.read_text("utf-8").split('json">{"summary": ')[1])[0]


def _signs(summary: dict[str, Any]) -> dict[str, str]:
    """What each file that the run may have written has near its start."""
    signs = {"report.html": "<title>", "cloud.ply": f"1.0\nelement vertex {summary['points']}\n"}
    if "format_version" not in summary:
        return signs
    signs |= dict.fromkeys(("report.json", "trajectory.txt", "trajectory_final.txt"), "")
    signs |= {f"cloud_{number}.ply": "1.0\nelement vertex" for number in range(2, summary["pieces"] + 1)}
    signs |= {registers.FILE_NAME: summary["fingerprint"], "tracks.npz": "format_version.npy"}
    signs |= {"map.omap": "header.npy", "mesh.ply": "Created by Open3D"}
    signs |= {f"colmap/sparse/0/{name}.txt": "" for name in ("cameras", "images", "points3D")}
    for stamp in (frame["stamp"] for frame in summary["frames"]):
        signs |= {f"depth/{stamp}.npy": "'<f4'", f"colmap/images/{stamp}.jpg": "JFIF"}
    return signs | {f"colmap/images/{each['colmap_image']}": "" for each in summary["frames"] if "colmap_image" in each}
