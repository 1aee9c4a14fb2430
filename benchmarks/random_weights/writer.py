"""Writes a GGUF file."""

from __future__ import annotations

import math
import os
import struct
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from .blocks import UNIT, Bytes, DType
from .shapes import Tensor, Value

ALIGNMENT = 32
POOL_UNITS = 4096
CHUNK_UNITS = 16384


def gguf_string(text: str) -> bytes:
    raw = text.encode()
    return struct.pack("<Q", len(raw)) + raw


def gguf_value(value: Value) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + gguf_string(value)
    if isinstance(value, list):
        kind, code = (7, "?") if isinstance(value[0], bool) else (5, "i")
        return struct.pack(f"<IIQ{len(value)}{code}", 9, kind, len(value), *value)
    if isinstance(value, bool):
        return struct.pack("<I?", 7, value)
    if isinstance(value, float):
        return struct.pack("<If", 6, value)
    return struct.pack("<II", 4, value)


def padding(size: int) -> bytes:
    return bytes(-size % ALIGNMENT)


def gguf_header(meta: dict[str, Value], table: list[Tensor]) -> bytes:
    header = b"GGUF" + struct.pack("<IQQ", 3, len(table), len(meta))
    header += b"".join(gguf_string(key) + gguf_value(value) for key, value in meta.items())
    offset = 0
    for t in table:
        rank = len(t.shape)
        header += gguf_string(t.name)
        header += struct.pack(f"<I{rank}QIQ", rank, *t.shape, t.dtype.ggml_id, offset)
        offset += t.nbytes + len(padding(t.nbytes))
    return header + padding(len(header))


@cache
def pool(dtype: DType, std: float, seed: int) -> Bytes:
    rng = np.random.default_rng([seed, round(std * 1e6)])  # the head must not echo the embeddings
    weights = rng.normal(0, std, (POOL_UNITS // 2, UNIT))
    return dtype.encode(np.vstack([weights, -weights]))


def chunks(t: Tensor, seed: int) -> Iterator[Bytes]:
    """The tensor's data. It depends on the seed and the tensor, not on --layers."""
    rng = np.random.default_rng([seed, zlib.crc32(t.name.encode())])
    if callable(t.fill):
        yield t.dtype.encode(t.fill(rng))
        return
    source, units = pool(t.dtype, t.fill, seed), math.prod(t.shape) // UNIT
    for done in range(0, units, CHUNK_UNITS):
        yield source.take(rng.integers(POOL_UNITS, size=min(CHUNK_UNITS, units - done)), axis=0)


def write_gguf(path: Path, meta: dict[str, Value], table: list[Tensor], seed: int, is_hollow: bool = False) -> None:
    with path.open("wb") as out:
        out.write(gguf_header(meta, table))
        for t in table:
            if is_hollow:
                out.seek(t.nbytes, os.SEEK_CUR)
            else:
                out.writelines(chunk.data for chunk in chunks(t, seed))
            out.write(padding(t.nbytes))
        out.truncate()
