"""Everything that defines a network besides its weights."""

import json
import math
from dataclasses import asdict, dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Config:
    """The defaults are the released 1B VGGT-Ω."""

    family: str = "omega"
    """`omega`, or `vggt` for the original: RoPE across frames, an iterative camera head and full-size dense heads."""
    patch: int = 16
    registers: int = 16
    width: int = 1024
    heads: int = 16
    encoder: str = "dinov3"
    """`dinov3` (RoPE, four storage tokens), `dinov2` (a position table) or `dinov2-reg` (a table, four registers)."""
    encoder_blocks: int = 24
    rounds: int = 24
    register_rounds: tuple[int, ...] = (2, 6, 9, 14, 20)
    """Rounds in which only the leading tokens cross frames. In the others all tokens do."""
    causal: bool = False
    """Whether the weights were trained to run with each frame seeing only earlier ones."""
    tap_rounds: tuple[int, ...] = (4, 11, 17, 23)
    tap_channels: tuple[int, ...] = (256, 512, 1024, 1024)
    dense_channels: int = 256
    camera_blocks: int = 4
    camera_heads: int = 16
    camera_mlp_ratio: int = 4
    text_blocks: int = 0
    text_width: int = 0
    """Length of the text-aligned embedding; 0 means no text head."""
    text_encoder: str = ""
    """The Hugging Face sentence encoder that it is aligned with, if that is known."""
    point_head: bool = False
    track_width: int = 0
    """Of the track head's transformer; 0 means no track head."""
    resolution: int = 512
    resample: str = "bicubic"
    """How training images were shrunk: `bicubic` (antialiased) or `area`."""
    trusted_cameras: bool = False
    """Whether the camera head is good enough for its poses and field of view to go out unverified."""
    licence: str = "unknown"

    def __post_init__(self) -> None:
        rounds = set(range(self.rounds))
        rules = {
            "family must be omega or vggt": self.family in ("omega", "vggt"),
            "patch must be 16, or 4 to 32 for vggt": self.patch == 16 or (self.is_original and 4 <= self.patch <= 32),
            "there must be a register": self.registers > 0,
            "encoder must be dinov2, dinov2-reg or dinov3": self.encoder in ("dinov2", "dinov2-reg", "dinov3"),
            "resample must be area or bicubic": self.resample in ("area", "bicubic"),
            "width must be a multiple of 4 x heads": self.heads > 0 and self.width % (4 * self.heads) == 0,
            "register_rounds and tap_rounds must be rounds": {*self.register_rounds, *self.tap_rounds} <= rounds,
            "the dense head reads four rounds": len(self.tap_rounds) == len(self.tap_channels) == 4,
            "causal weights must be all-register": self.all_register or not self.causal,
            "resolution must be 32 to 2048": 32 <= self.resolution <= 2048,
        }
        for rule, holds in rules.items():
            if not holds:
                raise ValueError(rule)

    @property
    def is_original(self) -> bool:
        return self.family == "vggt"

    @property
    def leading(self) -> int:
        """Tokens in front of each frame's patches: one camera token, then the registers."""
        return 1 + self.registers

    @property
    def camera_passes(self) -> int:
        return 4 if self.is_original else 1

    @property
    def all_register(self) -> bool:
        return len(set(self.register_rounds)) == self.rounds

    @property
    def memory_width(self) -> int:
        """Numbers that a causal cache keeps per leading token: keys and values of every cross-frame block."""
        return 2 * self.width * (self.rounds + 2 * self.camera_blocks * self.camera_passes)

    def as_all_register(self, causal: bool = False) -> "Config":
        """The same sizes in the all-register layout, which needs weights trained for it."""
        return replace(self, register_rounds=tuple(range(self.rounds)), causal=causal)

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        """(width, height) in pixels at which the network sees an image of this shape."""
        side, aspect = self.resolution / self.patch, min(max(height / width, 0.5), 2.0)
        patches = side**2 * (min(aspect, 1 / aspect) if self.is_original else 1)  # it fixes the long side, not the area
        return self.patch * round(math.sqrt(patches / aspect)), self.patch * round(math.sqrt(patches * aspect))

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Config":
        """From JSON or YAML, which have lists for tuples."""
        tuples: dict[str, Any] = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
        return cls(**fields | tuples)


def _all_register(width: int, heads: int, rounds: int) -> Config:
    """A published size. Only rounds and width were published; the rest is scaled from the 1B model."""
    return Config(
        width=width,
        heads=heads,
        encoder_blocks=rounds,
        rounds=rounds,
        register_rounds=tuple(range(rounds)),
        tap_rounds=tuple((tap + 1) * rounds // 24 - 1 for tap in Config.tap_rounds),
        camera_heads=heads,
    )


PRESETS = {
    "small": Config(
        width=384,
        heads=6,
        encoder="dinov2",
        encoder_blocks=12,
        rounds=6,
        register_rounds=tuple(range(6)),
        causal=True,
        tap_rounds=(0, 2, 4, 5),
        tap_channels=(48, 96, 192, 192),
        dense_channels=64,
        camera_blocks=1,
        camera_heads=12,
        camera_mlp_ratio=2,
        resolution=224,
        resample="area",
    ),
    "0.2b": _all_register(384, 6, 12),
    "0.5b": _all_register(768, 12, 12),
    "1b": Config(),
    "10b": _all_register(4096, 32, 16),
    "vggt": Config(family="vggt", patch=14, registers=4, encoder="dinov2-reg", register_rounds=(), resolution=518),
}
