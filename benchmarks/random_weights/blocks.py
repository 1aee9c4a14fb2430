"""Weight formats. An encoder takes (n, UNIT) weights to (n, bytes a unit)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bytes = NDArray[np.uint8]

UNIT = 256  # weights per pool entry: one K-quant block, or eight Q8_0 blocks


def half_bytes(x: Floats) -> Bytes:
    return x.astype("<f2").view(np.uint8)


def half_step(peak: Floats, levels: int) -> Floats:
    """The float16 step that spans `peak` in `levels` levels; never zero."""
    return np.maximum(peak / levels, 2.0**-24).astype(np.float16).astype(np.float64)


def codes(x: Floats, low: int, high: int) -> Bytes:
    rounded: NDArray[np.int16] = np.clip(np.rint(x), low, high).astype(np.int16)
    return rounded.astype(np.uint8)


def pack(fields: NDArray[np.integer], bits: int, axis: int) -> Bytes:
    """Merge `axis` into single bytes, `bits` per entry, first entry lowest."""
    planes = np.moveaxis(fields & ((1 << bits) - 1), axis, 0)
    merged: Bytes = np.bitwise_or.reduce([plane << (bits * i) for i, plane in enumerate(planes)])
    return merged.reshape(len(fields), -1)


def encode_q8_0(w: Floats) -> Bytes:
    blocks = w.reshape(-1, 32)
    d = half_step(np.abs(blocks).max(1, keepdims=True), 127)
    return np.hstack([half_bytes(d), codes(blocks / d, -127, 127)]).reshape(len(w), -1)


def encode_q5_0(w: Floats) -> Bytes:
    blocks = w.reshape(-1, 32)
    d = half_step(np.abs(blocks).max(1, keepdims=True), 15)
    q = codes(blocks / d + 16, 0, 31)
    parts = [half_bytes(d), pack(q.reshape(-1, 4, 8) >> 4, 1, axis=2)]
    parts.append(pack(q.reshape(-1, 2, 16), 4, axis=1))
    return np.hstack(parts).reshape(len(w), -1)


def encode_mxfp4(w: Floats) -> Bytes:
    """MXFP4: a power of two for 32 weights, each a sign and one of eight magnitudes."""
    magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    blocks = w.reshape(-1, 32)
    exponent = np.floor(np.log2(np.abs(blocks).max(1, keepdims=True))) - 2
    nearest = np.abs(np.abs(blocks / 2**exponent)[..., None] - magnitudes).argmin(2)
    q = codes(nearest + 8 * (blocks < 0), 0, 15)
    parts = [codes(exponent + 127, 0, 254), pack(q.reshape(-1, 2, 16), 4, axis=1)]
    return np.hstack(parts).reshape(len(w), -1)


def encode_iq3_s(w: Floats) -> Bytes:
    """IQ3_S with the weights' signs and spread. Codebook entries are arbitrary, not the nearest."""
    codebook_rms = 7.594
    noise = (np.abs(w) * 2.0**40).astype(np.uint64).astype(np.uint8)
    entries, scale = noise[:, :72], noise[:, 72:80] % 8 + 8
    spread = np.sqrt(np.mean(w**2, 1, keepdims=True))
    d = spread / codebook_rms / np.sqrt(np.mean((1 + 2.0 * scale) ** 2, 1, keepdims=True))
    signs = pack((w < 0).astype(np.uint8).reshape(-1, 32, 8), 1, axis=2)
    return np.hstack([half_bytes(d), entries, signs, pack(scale.reshape(-1, 4, 2), 4, axis=2)])


def encode_affine_k(w: Floats, bits: int) -> Bytes:
    """Q4_K and Q5_K: weight = d * scale * q - dmin * offset, in 8 groups of 32."""
    top = (1 << bits) - 1
    groups = w.reshape(-1, 8, 32)
    floor = np.maximum(-groups.min(2), 0)
    step = (groups.max(2) + floor) / top
    d = half_step(step.max(1, keepdims=True), 63)
    dmin = half_step(floor.max(1, keepdims=True), 63)
    scale, offset = codes(step / d, 1, 63), codes(floor / dmin, 0, 63)
    q = codes((groups + (dmin * offset)[..., None]) / (d * scale)[..., None], 0, top)
    parts: list[NDArray[np.integer]] = [half_bytes(d), half_bytes(dmin)]
    parts += [six[:, :4] | (six[:, 4:] >> 4 << 6) for six in (scale, offset)]
    parts.append((scale[:, 4:] & 15) | (offset[:, 4:] << 4))
    if bits == 5:
        parts.append(pack(q >> 4, 1, axis=1))
    parts.append(pack(q.reshape(-1, 4, 2, 32), 4, axis=2))
    return np.hstack(parts).view(np.uint8)


def encode_q6_k(w: Floats) -> Bytes:
    """Q6_K: weight = d * scale * (q - 32), in 16 groups of 16; scales are signed."""
    groups = w.reshape(-1, 16, 16)
    high, low = groups.max(2), groups.min(2)
    step = np.where(high > -low, high, low) / -32
    d = half_step(np.abs(step).max(1, keepdims=True), 127)
    scale = np.copysign(np.clip(np.rint(np.abs(step) / d), 1, 127), step)
    q = codes(groups / (d * scale)[..., None] + 32, 0, 63)
    low_bits = pack(q.reshape(-1, 2, 2, 64), 4, axis=2)
    high_bits = pack(q.reshape(-1, 2, 4, 32) >> 4, 2, axis=2)
    return np.hstack([low_bits, high_bits, codes(scale, -127, 127), half_bytes(d)])


@dataclass(frozen=True)
class DType:
    ggml_id: int
    unit_bytes: int
    encode: Callable[[Floats], Bytes]


F32 = DType(0, 1024, lambda w: w.astype("<f4").view(np.uint8))
I32 = DType(26, 1024, lambda w: w.astype("<i4").view(np.uint8))
F16 = DType(1, 512, half_bytes)
Q5_0 = DType(6, 176, encode_q5_0)
Q8_0 = DType(8, 272, encode_q8_0)
Q4_K = DType(12, 144, lambda w: encode_affine_k(w, 4))
Q5_K = DType(13, 176, lambda w: encode_affine_k(w, 5))
Q6_K = DType(14, 210, encode_q6_k)
IQ3_S = DType(21, 110, encode_iq3_s)
MXFP4 = DType(39, 136, encode_mxfp4)

# What llama-quantize writes where a row is no whole number of UNITs.
FALLBACK = {Q4_K: Q5_0, Q6_K: Q8_0}
