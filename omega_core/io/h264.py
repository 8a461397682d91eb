"""Noticing lost packets in H.264. FFmpeg does not say so, and smears every picture up to the next key frame."""

import re

SLICE, KEY_SLICE, PARAMETERS = 1, 5, 7
"""Kinds of NAL unit."""
HIGH_PROFILES = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)
LONGEST_HEADER = 600
"""Bytes, with every scaling list."""


class FrameNumbers:
    """Each slice has the number of the last picture that others refer to, or the next (ITU-T H.264, 7.4.3)."""

    def __init__(self) -> None:
        self._width = 0
        """Bits in a number; 0 if that is unknown, or if the encoder may leave numbers out."""
        self._last: int | None = None

    def follows(self, packet: bytes) -> bool:
        """False if a picture that this one may refer to is missing, or if its header is damaged."""
        try:
            for start in (found.end() for found in re.finditer(b"\0\0\1", packet)):
                bits = _Bits(packet[start : start + LONGEST_HEADER])
                is_reference, kind = bits.take(3), bits.take(5)
                if kind == PARAMETERS:
                    self._width = _number_width(bits)
                elif kind in (SLICE, KEY_SLICE) and self._width:
                    bits.skip_codes(3)
                    number, last = bits.take(self._width), None if kind == KEY_SLICE else self._last
                    self._last = number if is_reference else (number - 1) % (1 << self._width)
                    return last is None or (number - last) % (1 << self._width) <= 1
        except ValueError:
            return False
        return True


class _Bits:
    """Reading past the end raises `ValueError`."""

    def __init__(self, data: bytes) -> None:
        self._rest = bin(int.from_bytes(b"\1" + data.replace(b"\0\0\3", b"\0\0"), "big"))[3:]

    def take(self, count: int) -> int:
        taken, self._rest = self._rest[:count], self._rest[count:]
        return int(taken, 2)

    def code(self) -> int:
        """Exponential Golomb."""
        return self.take(2 * self._rest.index("1") + 1) - 1

    def signed_code(self) -> int:
        code = self.code()
        return (code + 1) // 2 if code % 2 else -code // 2

    def skip_codes(self, count: int) -> None:
        for _ in range(count):
            self.code()


def _number_width(bits: _Bits) -> int:
    """From a sequence parameter set (7.3.2.1.1)."""
    profile = bits.take(24) >> 16
    bits.skip_codes(1)
    if profile in HIGH_PROFILES:
        full_chroma = bits.code() == 3
        if full_chroma and bits.take(1):  # colour planes apart, with other slice headers
            return 0
        bits.skip_codes(2)
        for index in range((8 + 4 * full_chroma) * (bits.take(2) & 1)):
            scale, left = 8, (16 if index < 6 else 64) * bits.take(1)
            while left and (scale := (scale + bits.signed_code()) % 256):
                left -= 1
    width, order = bits.code() + 4, bits.code()
    if width > 16:
        raise ValueError
    if order == 1:
        bits.take(1)
        bits.skip_codes(2)
        bits.skip_codes(bits.code())
    bits.skip_codes(1 + (order == 0))
    return 0 if bits.take(1) else width
