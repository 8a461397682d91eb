"""The map file: a NumPy archive with a JSON header, and a CRC over each part. It holds no code."""

import json
import math
import zipfile
from bisect import bisect
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from omega_core.errors import OmegaError, first_line
from omega_core.geometry.camera import Pinhole
from omega_core.geometry.cloud import Cloud
from omega_core.geometry.floor import Floor
from omega_core.io.atomic import replacing
from omega_core.map.depth import KeyframeDepth
from omega_core.map.keyframe import BEND, Keyframe, Remnant
from omega_core.map.landmarks import LANDMARK, PATCH_SIDE, SIGHTING, Landmarks
from omega_core.map.snapshot import Segment, Snapshot

FORMAT_VERSION = 2
"""Version 1 has no remnants, bends or twists, and of the camera only its size and focal length.

Floors, later views and the noise of depth are optional.
"""
UNSTATED_NOISE = 0.06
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
        ("jpeg_bytes", "i4"),  # 0 for a keyframe with no depth
    ]
)


def save(snapshot: Snapshot, model_digest: str, path: Path) -> None:
    """In the file, keyframes and landmarks refer to each other by their rows."""
    keyframes, landmarks, ids = list(snapshot.keyframes.values()), snapshot.landmarks, list(snapshot.keyframes)
    header = {
        "format": "omega-map",
        "format_version": FORMAT_VERSION,
        "model": model_digest,
        "camera": asdict(snapshot.camera),
        "calibrated_focal": snapshot.calibrated_focal,
        "readout": snapshot.readout.tolist(),
        "segments": [[segment.scale_source, segment.up_source] for segment in snapshot.segments],
        "loops": np.searchsorted(ids, snapshot.loops).tolist(),
        "remnants": [[r.segment, r.similarity.tolist(), r.range] for r in snapshot.remnants],
    }
    rows = [
        (k.stamp, k.pose, k.zoom, k.range, k.segment, k.bend[0], len(k.seen), len(k.dense.jpeg) if k.dense else 0)
        for k in keyframes
    ]
    seen, table = np.concatenate([keyframe.seen for keyframe in keyframes]), landmarks.table.copy()
    seen["id"], table["host"] = landmarks.rows(seen["id"]), np.searchsorted(ids, table["host"])
    denses = [keyframe.dense for keyframe in keyframes if keyframe.dense]
    laters = [(row, keyframe.later) for row, keyframe in enumerate(keyframes) if keyframe.later]
    floors = [
        (row, *keyframe.floor.up, keyframe.floor.height) for row, keyframe in enumerate(keyframes) if keyframe.floor
    ]
    arrays: dict[str, Any] = {
        "header": np.array(json.dumps(header)),
        "keyframes": np.array(rows, _KEYFRAME),
        "bends_and_twists": np.array([[*keyframe.bend[1:], *keyframe.twist] for keyframe in keyframes]),
        "sightings": seen,
        "landmarks": table,
        "patches": landmarks.patches,
        "floors": np.array(floors, float),
        "later_rows": np.array([(row, bisect(ids, later.order), len(later.jpeg)) for row, later in laters], int),
        **_stacked("scan", denses),
        **_stacked("later", [later for _, later in laters]),
    }
    for index, remnant in enumerate(snapshot.remnants):
        arrays |= {f"remnant_points_{index}": remnant.cloud.points, f"remnant_colours_{index}": remnant.cloud.colours}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def _stacked(prefix: str, denses: list[KeyframeDepth]) -> dict[str, np.ndarray]:
    """All at the size of the largest: a map from a recording has finer depth than what is added to it live."""
    size = max((dense.depth.shape[::-1] for dense in denses), default=(0, 0))

    def enlarged(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image.view(np.uint16), size, interpolation=cv2.INTER_NEAREST_EXACT).view(np.float16)

    return {
        f"{prefix}_places": np.array([dense.local for dense in denses]),
        f"{prefix}_depths": np.array([enlarged(dense.depth) for dense in denses]),
        f"{prefix}_noise": np.array([enlarged(dense.noise) for dense in denses]),
        f"{prefix}_signatures": np.array([dense.signature for dense in denses]),
        f"{prefix}_jpegs": np.concatenate([np.empty(0, np.uint8), *(dense.jpeg for dense in denses)]),
    }


def load(path: Path) -> tuple[Snapshot, str]:
    """The map, with every keyframe frozen, and the digest of the model that made it."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise OmegaError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a map")
            header = json.loads(_read(archive, "header.npy").item())
            if header["format"] != "omega-map" or header["format_version"] not in (1, FORMAT_VERSION):
                raise OmegaError(
                    f"{path} has map format {header['format_version']}; this release reads up to {FORMAT_VERSION}"
                )
            arrays = {name.removesuffix(".npy"): _read(archive, name) for name in archive.namelist()}
        return _assemble(header, arrays), header["model"]
    except FileNotFoundError as error:
        raise OmegaError(f"{path} does not exist") from error
    except OmegaError:
        raise
    except Exception as error:  # zipfile and NumPy raise a dozen types between them
        raise OmegaError(f"{path} is damaged or not a map ({first_line(error)})") from error


def _read(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """The whole part, so that its CRC is checked, and so that no more is allocated than the file holds."""
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    with archive.open(name) as part:
        np.lib.format.read_magic(part)
        shape, by_columns, kind = np.lib.format.read_array_header_1_0(part)
        flat = np.frombuffer(part.read(), kind)
    if flat.size != math.prod(shape):
        raise ValueError(f"{name} declares {math.prod(shape):,} values and holds {flat.size:,}")
    return flat.reshape(shape, order="F" if by_columns else "C")


def _assemble(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Snapshot:
    camera, segments = Pinhole(**header["camera"]), tuple(Segment(*fields) for fields in header["segments"])
    rows, seen = arrays["keyframes"].astype(_KEYFRAME), arrays["sightings"].astype(SIGHTING)
    table, loops = arrays["landmarks"].astype(LANDMARK), np.array(header["loops"], int).reshape(-1, 2)
    references = (seen["id"], table), (table["host"], rows), (loops, rows), (rows["segment"], segments)
    numbers = [rows["pose"], table["point"], seen["pixel"], arrays["scan_places"], arrays["scan_signatures"]]
    numbers += (arrays[name] for name in ("floors", "later_places") if name in arrays)
    if (
        not len(rows)
        or any(((indices < 0) | (indices >= len(targets))).any() for indices, targets in references)
        or not all(np.isfinite(values).all() for values in numbers)
        or not min(rows["zoom"].min(), rows["range"].min(), camera.fx, camera.fy) > 0
        or (rows["sightings"].sum(), rows["jpeg_bytes"].sum()) != (len(seen), len(arrays["scan_jpegs"]))
    ):
        raise ValueError("its parts do not fit together")
    first = -len(rows)
    table["host"] += first
    patches = arrays["patches"].astype(np.uint8, copy=False).reshape(len(table), PATCH_SIDE, PATCH_SIDE)
    remnants = tuple(
        Remnant(
            range(len(segments))[segment],
            np.array(similarity, float).reshape(4, 4),
            np.zeros(0, np.int64),
            np.zeros((0, 4, 4)),
            Cloud(arrays[f"remnant_points_{index}"], arrays[f"remnant_colours_{index}"]),
            float(depth),
        )
        for index, (segment, similarity, depth) in enumerate(header.get("remnants", ()))
    )
    return Snapshot(
        camera,
        calibrated_focal=float(header.get("calibrated_focal", 0)),
        readout=np.array(header.get("readout", (0, 0)), float).reshape(2),
        keyframes={keyframe.id: keyframe for keyframe in _keyframes(rows, seen, arrays)},
        landmarks=Landmarks(np.arange(len(table)), table, patches, len(table)),
        segments=segments,
        loops=tuple(map(tuple, (loops + first).tolist())),
        remnants=remnants,
    )


def _keyframes(rows: np.ndarray, seen: np.ndarray, arrays: dict[str, np.ndarray]) -> list[Keyframe]:
    numbers, has_depth = range(-len(rows), 0), np.flatnonzero(rows["jpeg_bytes"])
    denses = _unstacked("scan", arrays, has_depth, has_depth - len(rows), rows["jpeg_bytes"][has_depth])
    owners, before, lengths = arrays.get("later_rows", np.zeros(0, int)).reshape(-1, 3).T
    laters = _unstacked("later", arrays, owners, before - len(rows) - 0.5, lengths) if len(owners) else {}
    floors = {int(row[0]): Floor(row[1:4], float(row[4])) for row in arrays.get("floors", np.zeros(0)).reshape(-1, 5)}
    own_sightings = np.split(seen, rows["sightings"].cumsum()[:-1])
    keyframes, more = [], arrays.get("bends_and_twists", np.zeros((len(rows), BEND + 5))).reshape(len(rows), BEND + 5)
    for index, (number, row, own) in enumerate(zip(numbers, rows, own_sightings, strict=True)):
        stamp, pose, zoom, scene, segment, log_scale = (row[name].tolist() for name in list(_KEYFRAME.names or ())[:6])
        bend, twist = np.split(np.append(log_scale, more[number]), [BEND])
        keyframe = Keyframe(number, stamp, np.array(pose), own, scene, segment, zoom, bend, twist)
        keyframes.append(replace(keyframe, dense=denses.get(index), later=laters.get(index), floor=floors.get(index)))
    return keyframes


def _unstacked(
    prefix: str, arrays: dict[str, np.ndarray], rows: np.ndarray, orders: np.ndarray, jpeg_bytes: np.ndarray
) -> dict[int, KeyframeDepth]:
    """By their keyframes' rows."""
    places, depths, signatures = (arrays[f"{prefix}_{part}"] for part in ("places", "depths", "signatures"))
    depths = depths.astype(np.float16, copy=False)
    noise = arrays.get(f"{prefix}_noise", np.broadcast_to(np.float16(UNSTATED_NOISE), depths.shape))
    noise, jpegs = noise.astype(np.float16, copy=False), np.split(arrays[f"{prefix}_jpegs"], jpeg_bytes.cumsum())[:-1]
    return {
        int(row): KeyframeDepth(
            local.reshape(4, 4),
            jpeg,
            depth.reshape(depth.shape[:2]),
            looks.ravel(),
            errors.reshape(depth.shape[:2]),
            order,
        )
        for row, local, jpeg, depth, looks, errors, order in zip(
            rows, places, jpegs, depths, signatures, noise, orders.tolist(), strict=True
        )
    }
