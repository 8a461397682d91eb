"""Video, from files and from the packets on a topic."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from omega_core.errors import OmegaError
from omega_core.frame import Frame
from omega_core.geometry.camera import Calibration
from omega_core.io.footage import Footage, Tally
from omega_core.io.h264 import FrameNumbers
from omega_core.stamps import SECOND

TURNS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}
DECODING_TIMES_ONLY = ("avi", "asf")
"""These store no presentation times, and FFmpeg's guesses at them are out of order where there are B-frames."""
MATROSKA_SEGMENT = bytes.fromhex("18538067")


def read_video(path: Path, calibration: Calibration | None = None) -> Footage:
    """Frames upright, as a player shows them, with their presentation times. A cut file raises at the cut.

    Pixels that are not square are made so, unless the two focal lengths of `calibration` allow for them already.
    """
    try:
        container = av.open(path.absolute().as_posix())
    except av.FFmpegError as error:
        raise OmegaError(f"{path} is not a readable video, image or bag ({error.strerror})") from error
    if not container.streams.video or container.format.name == "tty":
        raise OmegaError(f"{path} has no video in it")
    stream = container.streams.video[0]
    if stream.codec_context is None:
        raise OmegaError(f"{path} is cut short, or its video is of a kind that FFmpeg cannot decode")
    stream.codec_context.thread_type = "AUTO"
    seconds = (container.duration or 0) / av.time_base
    tally = Tally(stream.frames or round(seconds * (stream.guessed_rate or 0)) or None)
    return Footage(_frames(container, path, calibration, tally), tally)


class PacketDecoder:
    """Frames before the first key frame are left out, and so are those from a lost or damaged packet to the next."""

    def __init__(self, codec: str) -> None:
        self._decoder = av.VideoCodecContext.create(codec, "r")
        self._numbers = FrameNumbers() if codec == "h264" else None

    def decode(self, stamp: int, data: bytes) -> list[Frame]:
        """Where there are B-frames, a packet's picture comes with a later one."""
        if not data:  # FFmpeg would take it for the end
            return []
        earlier = self.drain() if self._numbers and not self._numbers.follows(data) else []
        packet = av.Packet(data)
        packet.pts = stamp
        return earlier + self._decoded(packet)

    def drain(self) -> list[Frame]:
        """Those that it still holds. It then waits for a key frame."""
        frames = self._decoded(None)
        self._decoder.flush_buffers()
        return frames

    def _decoded(self, packet: av.Packet | None) -> list[Frame]:
        try:
            frames: Iterable = self._decoder.decode(packet)
        except av.FFmpegError:
            return []
        return [Frame(each.pts, _upright(each)) for each in frames if not each.is_corrupt and each.pts is not None]


def decode_packets(codec: str, packets: Iterable[tuple[int, bytes]], tally: Tally) -> Iterator[Frame]:
    """From stamps and data."""
    decoder, sent, given = PacketDecoder(codec), 0, 0
    for stamp, data in packets:
        frames = decoder.decode(stamp, data)
        sent, given = sent + bool(data), given + len(frames)
        yield from frames
    yield from (last := decoder.drain())
    if missing := max(sent - given - len(last), 0):
        tally.skip(OmegaError(f"{missing} of {sent} video packets gave no whole picture"), missing)


def _frames(
    container: av.container.InputContainer, path: Path, calibration: Calibration | None, tally: Tally
) -> Iterator[Frame]:
    stream, by_decoding = container.streams.video[0], container.format.name in DECODING_TIMES_ONLY
    period, tick = float(1 / (stream.guessed_rate or 30)), float(stream.time_base or 0)
    stored = decoded = 0
    aspect = float(stream.sample_aspect_ratio or 1)
    seconds, origin, reached, torn, fault = -period, None, 0.0, False, ""
    with container:
        try:
            for packet in container.demux(stream):
                if packet.size:
                    stored, torn = stored + (not packet.is_discard), packet.is_corrupt
                    reached = max(reached, ((packet.pts or packet.dts or 0) + (packet.duration or 0)) * tick)
                for frame in () if packet.is_corrupt else packet.decode():
                    ticks = frame.dts if by_decoding else frame.pts
                    if origin is None:
                        origin = (ticks or 0) * by_decoding
                    seconds = seconds + period if ticks is None else (ticks - origin) * tick
                    decoded += 1
                    yield Frame(round(seconds * 1e6) * SECOND // 1_000_000, _upright(frame, aspect, calibration))
        except av.FFmpegError as error:
            fault = f"is damaged after frame {decoded} ({error.strerror})"
        # Fewer frames than declared is not enough, because an edit list hides some.
        declared_end = ((stream.start_time or 0) + (stream.duration or 0)) * tick
        early = "mp4" in container.format.name and stored < stream.frames and reached < declared_end - 1.5 * period
        if torn or early or (path.is_file() and path.stat().st_size < _declared_bytes(path, container.format.name)):
            fault = fault or f"is cut short after frame {decoded}"
    tally.total = max(stored, decoded, (tally.total or 0) if fault else 0)
    tally.unreadable = tally.total - decoded
    if fault:
        raise OmegaError(f"{path} {fault}")


def _upright(frame: av.VideoFrame, aspect: float = 1.0, lens: Calibration | None = None) -> np.ndarray:
    """`aspect` is a stored pixel's width over its height."""
    turns = round(frame.rotation / 90) % 4
    stated = 1.0 if lens is None else lens.fx / lens.fy if turns % 2 else lens.fy / lens.fx
    width = frame.width if abs(stated - aspect) < abs(stated - 1) else round(frame.width * aspect)
    image = frame.to_ndarray(format="rgb24", width=width)
    return cv2.rotate(image, TURNS[turns]) if turns else np.ascontiguousarray(image)


def _declared_bytes(path: Path, kind: str) -> int:
    """FFmpeg ends quietly where an AVI or Matroska file is cut. 0 for a live recording, which states no size."""
    end = 0
    with path.open("rb") as file:
        while kind == "avi" and file.read(4) == b"RIFF" and (size := file.read(4)) != b"\xff" * 4:
            end = file.seek(end + 8 + int.from_bytes(size, "little"))
        before, _, after = file.read(256).partition(MATROSKA_SEGMENT)
    if kind.startswith("matroska") and after:
        length = 9 - after[0].bit_length()
        unknown = (1 << 7 * length) - 1
        if (content := int.from_bytes(after[:length], "big") & unknown) != unknown:
            end = len(before) + len(MATROSKA_SEGMENT) + length + content
    return end
