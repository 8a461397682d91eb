"""One ray-cast pixel of a scene of boxes, ellipsoids and cylinders. Numba compiles it for the CPU and for CUDA."""

import math

import numpy as np
from numba import njit

Vector = tuple[float, float, float]

BOX, BALL, ROD = 0, 1, 2
KIND, CENTRE, AXES, HALF, COLOUR, TEXTURE, TILING, MIX, RADIUS, MOVES, ROW = 0, 1, 4, 13, 16, 19, 20, 21, 22, 23, 24
"""Columns of a solid. `TILING` is repeats per metre, or 0 to fit the texture to each face."""
ORIGIN, ROTATION, FOCAL, LIGHT, SKY, CLOUDS = 0, 3, 12, 14, 17, 20
"""Columns of a view."""
CHANNELS = 7
"""Red, green, blue, direct light, ambient light, depth (0 for sky), and whether it moves."""
TEXELS = 128

inline = njit(inline="always", fastmath=True, error_model="numpy")


@njit(fastmath=True)
def larger(a: float, b: float) -> float:
    """Numba 0.68 cannot compile the built-in `max` or `min` for CUDA."""
    return b if b > a else a


@njit(fastmath=True)
def smaller(a: float, b: float) -> float:
    return b if b < a else a


@inline
def at(row: np.ndarray, column: int) -> Vector:
    return row[column], row[column + 1], row[column + 2]


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def along(a: Vector, b: Vector, t: float) -> Vector:
    return a[0] + b[0] * t, a[1] + b[1] * t, a[2] + b[2] * t


@inline
def unit(a: Vector) -> Vector:
    return along((0.0, 0.0, 0.0), a, 1 / math.sqrt(dot(a, a) + 1e-20))


@inline
def local(solid: np.ndarray, a: Vector) -> Vector:
    """A direction in the solid's axes, in which it spans -1 to 1."""
    x, y, z = at(solid, HALF)
    return dot(at(solid, AXES), a) / x, dot(at(solid, AXES + 3), a) / y, dot(at(solid, AXES + 6), a) / z


@inline
def slab(start: float, direction: float, enter: float, leave: float) -> tuple[float, float]:
    rate = 1 / (direction if abs(direction) > 1e-9 else 1e-9)
    return larger(enter, -start * rate - abs(rate)), smaller(leave, -start * rate + abs(rate))


@njit(fastmath=True, error_model="numpy", cache=True)
def trace(solids: np.ndarray, origin: Vector, direction: Vector, far: float) -> tuple[float, int]:
    """Distance to the first solid within `far`, and its index or -1."""
    hit = -1
    for i in range(len(solids)):
        offset = origin[0] - solids[i, CENTRE], origin[1] - solids[i, CENTRE + 1], origin[2] - solids[i, CENTRE + 2]
        behind, radius = dot(offset, direction), solids[i, RADIUS]
        if dot(offset, offset) - behind * behind > radius * radius or behind > radius or -behind - radius > far:
            continue
        solid = solids[i]
        a, b = local(solid, offset), local(solid, direction)
        enter, leave = (-1e9, 1e9) if solid[KIND] == BALL else slab(a[2], b[2], -1e9, 1e9)
        if solid[KIND] == BOX:
            enter, leave = slab(a[0], b[0], enter, leave)
            enter, leave = slab(a[1], b[1], enter, leave)
        else:
            if solid[KIND] == ROD:
                a, b = (a[0], a[1], 0.0), (b[0], b[1], 0.0)
            speed = dot(b, b) + 1e-12
            middle = -dot(a, b) / speed
            nearest = along(a, b, middle)
            if dot(nearest, nearest) > 1:
                continue
            half = math.sqrt((1 - dot(nearest, nearest)) / speed)
            enter, leave = larger(enter, middle - half), smaller(leave, middle + half)
        if 1e-3 < enter < smaller(leave, far):
            far, hit = enter, i
    return far, hit


@inline
def texel(mips: np.ndarray, level: int, u: float, v: float, channel: int) -> float:
    """Bilinear and mirrored. `mips` holds each level's pixels after those of the larger ones."""
    side = TEXELS >> level
    base = (TEXELS * TEXELS - side * side) * 4 // 3
    u = abs(u - 2 * math.floor(u / 2 + 0.5)) * (side - 1.001)
    v = abs(v - 2 * math.floor(v / 2 + 0.5)) * (side - 1.001)
    index, u, v = base + int(v) * side + int(u), u - int(u), v - int(v)
    top = mips[index, channel] * (1 - u) + mips[index + 1, channel] * u
    return (top * (1 - v) + (mips[index + side, channel] * (1 - u) + mips[index + side + 1, channel] * u) * v) / 255


@inline
def surface(solid: np.ndarray, point: Vector) -> tuple[Vector, float, float, float]:
    """The normal, texture coordinates, and texture repeats per metre at a point of a solid."""
    x, y, z = local(solid, along(point, at(solid, CENTRE), -1.0))
    hx, hy, hz = at(solid, HALF)
    if abs(z) > larger(abs(x), abs(y)):
        facing, u, v, hu, hv = (0.0, 0.0, z), x, y, hx, hy
    elif abs(x) > abs(y):
        facing, u, v, hu, hv = (x, 0.0, 0.0), y, -z, hy, hz
    else:
        facing, u, v, hu, hv = (0.0, y, 0.0), x, -z, hx, hz
    if solid[KIND] == BALL:
        facing = x, y, z
    elif solid[KIND] == ROD:
        facing = (0.0, 0.0, z) if abs(z) > 0.999 else (x, y, 0.0)
    normal = along(along((0.0, 0.0, 0.0), at(solid, AXES), facing[0] / hx), at(solid, AXES + 3), facing[1] / hy)
    su, sv = (solid[TILING] * hu, solid[TILING] * hv) if solid[TILING] > 0 else (0.5, 0.5)
    return (
        unit(along(normal, at(solid, AXES + 6), facing[2] / hz)),
        u * su + 0.5,
        v * sv + 0.5,
        larger(su / hu, sv / hv),
    )


@njit(fastmath=True, error_model="numpy", cache=True)
def shade(solids: np.ndarray, view: np.ndarray, mips: np.ndarray, out: np.ndarray, row: int, column: int) -> None:
    """Fill one pixel of `out`, (H, W, CHANNELS)."""
    ray = (column + 0.5 - out.shape[1] / 2) / view[FOCAL], (row + 0.5 - out.shape[0] / 2) / view[FOCAL + 1], 1.0
    direction = unit((dot(at(view, ROTATION), ray), dot(at(view, ROTATION + 3), ray), dot(at(view, ROTATION + 6), ray)))
    distance, hit = trace(solids, at(view, ORIGIN), direction, 300.0)
    pixel = out[row, column]
    if hit < 0:
        near = 0.3 / (abs(direction[2]) + 0.2)
        cloud = texel(mips[int(view[CLOUDS])], 3, direction[0] * near, direction[1] * near, 1)
        cover = view[CLOUDS + 1] * smaller(1.5 * cloud, 1.0)
        for channel in range(3):
            pixel[channel] = view[SKY + channel] * (1 - 0.5 * direction[2]) * (1 - cover) + 0.9 * cover
        pixel[3], pixel[4], pixel[5], pixel[6] = 0.5, 1.0, 0.0, 0.0
        return
    solid, point = solids[hit], along(at(view, ORIGIN), direction, distance)
    normal, u, v, repeats = surface(solid, point)
    footprint = distance / view[FOCAL] / math.sqrt(abs(dot(normal, direction)) + 0.02) * repeats * TEXELS
    level = smaller(larger(math.log2(0.8 * footprint), 0.0), 4.99)
    texture = mips[int(solid[TEXTURE])]
    for channel in range(3):
        fine = texel(texture, int(level), u, v, channel)
        coarse = texel(texture, int(level) + 1, u, v, channel)
        pattern = fine + (coarse - fine) * (level - int(level))
        pixel[channel] = pattern * solid[MIX] + solid[COLOUR + channel] * (1 - solid[MIX])
    point = along(point, normal, 2e-3 + 2e-4 * distance)
    to_light = along(at(view, LIGHT), point, -1.0)
    reach, lit = math.sqrt(dot(to_light, to_light)), dot(normal, unit(to_light))
    if lit < 0 or trace(solids, point, unit(to_light), reach)[1] >= 0:
        lit = 0.0
    sample = row % 4 * 4 + column % 4  # each 4x4 block looks in 16 directions, and is averaged later
    height, turn = (sample + 0.5) / 8 - 1, 2.4 * sample
    aside = math.sqrt(1 - height * height) * math.cos(turn), math.sqrt(1 - height * height) * math.sin(turn), height
    openness = trace(solids, point, unit(along(aside, normal, 1.01)), 0.7)[0] / 0.7
    pixel[3] = lit / (1.0 if reach > 60 else 0.7 + 0.02 * reach * reach)
    pixel[4] = openness * (0.8 + 0.2 * normal[2] + 0.07 * normal[0])
    pixel[5], pixel[6] = distance / math.sqrt(dot(ray, ray)), solid[MOVES]
