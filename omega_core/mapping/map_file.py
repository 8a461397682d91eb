"""The map file: a NumPy archive with a JSON header. It holds no code."""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from omega_core.errors import OmegaError, first_line
from omega_core.geometry.camera import Pinhole
from omega_core.io.atomic import replacing
from omega_core.mapping.atlas import LANDMARK, PATCH_SIDE, SIGHTING, Anchor, Anchored, Atlas, Keyframe, Scan, Segment

FORMAT_VERSION = 1
MAX_BYTES = 4 << 30
_KEYFRAME = np.dtype(
    [
        ("stamp", "i8"),
        ("pose", "f8", (4, 4)),
        ("zoom", "f8"),
        ("range", "f8"),
        ("segment", "i4"),
        ("log_scale", "f8"),
        ("sightings", "i4"),
        ("jpeg_bytes", "i4"),  # 0 for a keyframe with no scan
    ]
)


def save(atlas: Atlas, model_digest: str, path: Path) -> None:
    header = {
        "format": "omega-map",
        "format_version": FORMAT_VERSION,
        "model": model_digest,
        "camera": asdict(atlas.camera),
        "segments": [[segment.scale_source, segment.up_source] for segment in atlas.segments],
        "loops": atlas.loops,
    }
    rows = [
        (
            k.stamp,
            k.anchor.pose,
            k.anchor.zoom,
            k.range,
            k.segment,
            k.log_scale,
            len(k.seen),
            len(k.scan.jpeg) if k.scan else 0,
        )
        for k in atlas.keyframes
    ]
    scans = [keyframe.scan for keyframe in atlas.keyframes if keyframe.scan]
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(
            file,
            header=np.array(json.dumps(header)),
            keyframes=np.array(rows, _KEYFRAME),
            sightings=np.concatenate([keyframe.seen for keyframe in atlas.keyframes]),
            landmarks=atlas.landmarks[: atlas.count],
            patches=atlas.patches[: atlas.count],
            scan_places=np.array([scan.place.local for scan in scans]),
            scan_depths=np.array([scan.depth for scan in scans]),
            scan_signatures=np.array([scan.signature for scan in scans]),
            scan_jpegs=np.concatenate([np.empty(0, np.uint8), *(scan.jpeg for scan in scans)]),
        )


def load(path: Path) -> tuple[Atlas, str]:
    """The map, with every keyframe frozen, and the digest of the model that made it."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise OmegaError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a map")
        with np.load(path) as arrays:
            header = json.loads(arrays["header"].item())
            if (header["format"], header["format_version"]) != ("omega-map", FORMAT_VERSION):
                raise OmegaError(
                    f"{path} has map format {header['format_version']}; this release reads {FORMAT_VERSION}"
                )
            return _assemble(header, dict(arrays)), header["model"]
    except FileNotFoundError as error:
        raise OmegaError(f"{path} does not exist") from error
    except (OSError, zipfile.BadZipFile, ValueError, TypeError, LookupError, StopIteration, EOFError) as error:
        raise OmegaError(f"{path} is damaged or not a map ({first_line(error)})") from error


def _assemble(header: dict, arrays: dict[str, np.ndarray]) -> Atlas:
    rows = arrays["keyframes"].astype(_KEYFRAME)
    seen = arrays["sightings"].astype(SIGHTING)
    landmarks = arrays["landmarks"].astype(LANDMARK)
    patches = arrays["patches"].reshape(len(landmarks), PATCH_SIDE, PATCH_SIDE)
    atlas = Atlas(Pinhole(**header["camera"]), [], landmarks, patches, len(landmarks))
    atlas.segments = [Segment(*fields) for fields in header["segments"]]
    atlas.loops = [(a, b) for a, b in header["loops"]]
    references = (seen["id"], len(landmarks)), (landmarks["host"], len(rows)), (rows["segment"], len(atlas.segments))
    if (
        not len(rows)
        or any(((ids < 0) | (ids >= count)).any() for ids, count in references)
        or not np.isfinite(rows["pose"]).all()
    ):
        raise ValueError("its parts do not fit together")
    scans = zip(arrays["scan_places"], arrays["scan_depths"], arrays["scan_signatures"], strict=True)
    own_sightings = np.split(seen, rows["sightings"].cumsum()[:-1])
    jpegs = np.split(arrays["scan_jpegs"], rows["jpeg_bytes"].cumsum()[:-1])
    for row, own, jpeg in zip(rows, own_sightings, jpegs, strict=True):
        anchor = Anchor(row["pose"].copy(), float(row["zoom"]))
        keyframe = Keyframe(
            int(row["stamp"]),
            anchor,
            own,
            float(row["range"]),
            int(row["segment"]),
            float(row["log_scale"]),
            frozen=True,
        )
        if len(jpeg):
            local, depth, signature = next(scans)
            keyframe.scan = Scan(Anchored(anchor, local), jpeg, depth, signature)
        atlas.keyframes.append(keyframe)
    return atlas
