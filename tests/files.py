"""Files as people keep them, and reading them back."""

import av
import cv2
import numpy as np
from PIL import Image

from omega_core.geometry.camera import Calibration
from omega_core.io.sources import open_footage

YAML = """image_width: 640
image_height: 480
camera_name: head
camera_matrix:
  rows: 3
  cols: 3
  data: [517.3, 0, 318.6, 0, 516.5, 255.3, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [0.26, -0.95, -5e-3, 0.002, 1.16]
"""
ECHOED = """height: 480
width: 640
d: [0.26, -0.95, -0.005, 0.002, 1.16]
k: [517.3, 0, 318.6, 0, 516.5, 255.3, 0, 0, 1]
---
"""
LENS = Calibration(517.3, 516.5, 318.6, 255.3, (0.26, -0.95, -0.005, 0.002, 1.16), size=(640, 480))
SAVED = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "  \n\n"),
}


def frames(path, **options):
    return list(open_footage(path, **options).frames)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def keep_as_people_do(folder, images):
    """Five photographs, each saved another way, among stray files."""
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(images[0]).save(folder / "img1.png")
    Image.fromarray(np.rot90(images[1])).save(folder / "IMG2.JPG", exif=exif, quality=97)
    cv2.imwrite(str(folder / "img3.png"), images[2][..., ::-1].astype(np.uint16) * 257)
    doubled = 2 * images[3].shape[1], 2 * images[3].shape[0]
    Image.fromarray(images[3]).resize(doubled).convert("RGBA").save(folder / "img10.png")
    Image.fromarray(images[4]).convert("L").save(folder / "img11.tiff")
    for stray in ("notes.txt", "._img1.png", "Thumbs.db", "empty.jpg"):
        (folder / stray).write_text("")


def write_phone_video(path, images, degrees):
    stored = [np.ascontiguousarray(np.rot90(image, -degrees // 90)) for image in images]
    with av.open(path, "w", "mp4") as container:
        stream = container.add_stream("mpeg4", 30, bit_rate=10**8, height=len(stored[0]), width=stored[0].shape[1])
        for image in stored:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    data = bytearray(path.read_bytes())
    cos, sin = np.round([f(np.radians(degrees)) for f in (np.cos, np.sin)])
    matrix = data.index(b"tkhd") + 44  # the track's display matrix, which turns anticlockwise by `degrees`
    data[matrix : matrix + 20] = (np.array([cos, -sin, 0, sin, cos]) * 65536).astype(">i4").tobytes()
    path.write_bytes(data)
    return path


def write_video(path, count=40, codec="libx264", ticks=None, sound=0, **options):
    """A pattern that slides, so that the encoder uses B-frames, with each frame's number in a corner's shade."""
    pattern = np.random.default_rng(0).integers(0, 255, (12, 30, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 30, {"bf": "3"}, width=128, height=96, bit_rate=10**6)
        audio = container.add_stream("aac", 8000) if sound else None
        for index, tick in enumerate(ticks or range(count)):
            image = pattern[:, index : index + 128].copy()
            image[:16, :16] = 6 * index
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path
