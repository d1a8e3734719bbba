"""Turns HDR and wide-gamut pixels into those of an ordinary screen: SDR, with BT.709's primaries.

The FFmpeg that PyAV brings has no zimg, without which its `tonemap` filter gets no linear light.
Here light is measured in whites: 1 is the reference white of BT.2408, which is 203 cd/m² in HDR.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Light = NDArray[np.float32]
_Gamut = tuple[tuple[float, float], ...]  # the x and y of red, green and blue

# Transfer functions and primaries have the numbers that H.273 gives them.
_PQ, _HLG = 16, 18
_BT709 = ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06))
_BT2020 = ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046))
_P3 = ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))
_WIDE_GAMUTS: dict[int, _Gamut] = {9: _BT2020, 11: _P3, 12: _P3}
_UNSPECIFIED = 2
_D65 = (0.3127, 0.329)
_BT2020_LUMINANCE = np.array([0.2627, 0.678, 0.0593], np.float32)

_WHITE_NITS, _HLG_PEAK_NITS, _PQ_PEAK_NITS = 203, 1000, 10_000
_HLG_SYSTEM_GAMMA = 1.2  # for that peak
_SCREEN_GAMMA = 2.4  # of BT.1886
_KNEE = 0.5  # brighter light is compressed
_LEVELS = 1 << 16
_BAND_PIXELS = 1 << 14  # so many stay in the cache


def needs_mapping(transfer: int, primaries: int) -> bool:
    return transfer in (_PQ, _HLG) or primaries in _WIDE_GAMUTS


def is_bt2020(transfer: int, primaries: int) -> bool:
    """Return whether the primaries are BT.2020's. HDR that names none has those."""
    return _WIDE_GAMUTS.get(primaries) == _BT2020 or (
        primaries == _UNSPECIFIED and transfer in (_PQ, _HLG)
    )


def to_sdr(rgb: NDArray[np.uint16], transfer: int, primaries: int) -> NDArray[np.uint8]:
    """Map rows of 16-bit RGB pixels to 8 bits. Each pixel's result depends on that pixel alone."""
    mapped = np.empty(rgb.shape, np.uint8)
    row_count = max(1, _BAND_PIXELS // rgb.shape[1])
    for top in range(0, len(rgb), row_count):
        band = rgb[top : top + row_count]
        planes = _map_planes(band.reshape(-1, 3).T, transfer, primaries)
        mapped[top : top + row_count] = planes.T.reshape(band.shape)
    return mapped


def _map_planes(planes: NDArray[np.uint16], transfer: int, primaries: int) -> NDArray[np.uint8]:
    light = _light_by_level(transfer).take(planes)
    if transfer == _HLG:  # HLG holds the scene's light, to which a screen adds contrast
        light *= (_BT2020_LUMINANCE @ light) ** (_HLG_SYSTEM_GAMMA - 1)
        light *= _HLG_PEAK_NITS / _WHITE_NITS
    gamut = _BT2020 if is_bt2020(transfer, primaries) else _WIDE_GAMUTS.get(primaries, _BT709)
    light = _to_bt709(gamut) @ light
    if transfer in (_PQ, _HLG):
        light *= _roll_off(light.max(axis=0))
    np.clip(light, 0, 1, out=light)
    # A table by the square root has fine enough steps near black.
    return _level_by_root().take((np.sqrt(light) * (_LEVELS - 1)).astype(np.uint16))


def _roll_off(brightest: Light) -> Light:
    """Return the gain that keeps any light below 1. One gain for all channels keeps the hue."""
    brightest = np.maximum(brightest, _KNEE)
    excess, room = brightest - _KNEE, 1 - _KNEE
    return np.asarray((_KNEE + room * excess / (room + excess)) / brightest, np.float32)


@cache
def _light_by_level(transfer: int) -> Light:
    """Return a table of the inverse transfer function, as BT.2100 gives it for HDR."""
    signal = np.linspace(0, 1, _LEVELS)
    if transfer == _PQ:
        root = signal ** (32 / 2523)
        ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
        light = ratio ** (8192 / 1305) * _PQ_PEAK_NITS / _WHITE_NITS
    elif transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, bright)
    else:
        light = signal**_SCREEN_GAMMA
    return np.asarray(light, np.float32)


@cache
def _level_by_root() -> NDArray[np.uint8]:
    return np.asarray(np.rint(255 * np.linspace(0, 1, _LEVELS) ** (2 / _SCREEN_GAMMA)), np.uint8)


@cache
def _to_bt709(gamut: _Gamut) -> Light:
    return np.asarray(np.linalg.solve(_to_xyz(_BT709), _to_xyz(gamut)), np.float32)


def _to_xyz(gamut: _Gamut) -> NDArray[np.float64]:
    points = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*gamut, _D65)]).T
    return np.asarray(points[:, :3] * np.linalg.solve(points[:, :3], points[:, 3]), np.float64)
