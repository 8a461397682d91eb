"""`python -m training.rendering.demo_clip` renders the clip that `omega demo` plays and engines are checked on."""

import av
import numpy as np

from omega_core.demo import CAMERA, CLIP, RATE
from training.rendering import furniture, paths, places
from training.rendering.renderer import Renderer, made_up_textures

FRAMES = 150


def main() -> None:
    pen = places.empty_room(np.random.default_rng(10), (3.0, 2.6))
    layout: dict[str, list[tuple[float, float, float]]] = {
        "table": [(0, 0, 0.2), (-1.9, -2.0, 0)],
        "chair": [(0.3, -0.8, 0.3), (-1.1, 0.1, -1.3)],
        "sofa": [(0.6, -2.1, 0)],
        "shelf": [(-2.7, -0.4, -1.57), (2.7, -0.9, 1.57)],
        "plant": [(2.1, -2.0, 0), (-0.7, -2.1, 0)],
        "crate": [(1.5, -0.7, 0.5)],
    }
    for name, spots in layout.items():
        for x, y, yaw in spots:
            furniture.INDOORS[name](pen.at(x, y, 0, yaw), pen.paint("tile"))
    progress = (1 - np.cos(np.linspace(0.3, np.pi - 0.3, FRAMES))) / 2
    origins = 2.0 * paths.heading(0.75 + 1.5 * progress) + np.outer(1.45 + 0.12 * np.sin(7 * progress), [0, 0, 1])
    renderer = Renderer(made_up_textures())
    with av.open(CLIP, "w") as container:
        quality = {"crf": "24", "preset": "slow"}
        stream = container.add_stream("libx264", RATE, quality, width=CAMERA.width, height=CAMERA.height)
        for pose in paths.looking(origins, np.array([0, -0.3, 0.6]) - origins):
            image = renderer.render(pen.scene, CAMERA, pose, oversample=2).image
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


if __name__ == "__main__":
    main()
