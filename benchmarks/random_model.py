#!/usr/bin/env python3
"""Write a GGUF v3 file shaped like a public model, filled with random weights.

Tensor names, shapes, hyper-parameters and quantisation types are those of the
real file, so an engine does the same work on it. There is no tokenizer: feed
token ids. Each matrix is drawn, 256 weights at a time, from a small pool of
quantised Gaussian blocks scaled to keep activations near unit variance.
"""

from __future__ import annotations

import argparse
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bytes = NDArray[np.uint8]
Rng = np.random.Generator
Value = int | float | str | list[int]

ALIGNMENT = 32
UNIT = 256  # weights per pool entry: one K-quant block, or eight Q8_0 blocks
POOL_UNITS = 4096
CHUNK_UNITS = 16384
LOGIT_STD = 2.0
MIXER_GAIN = 0.5  # damps token mixing, which would make all positions route alike
ROUTER_SKEW = 0.2  # log-normal spread of router rows: some experts run hot


# Block encoders: (n, UNIT) weights in, (n, bytes per unit) out.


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
    merged = np.asarray(sum(plane << (bits * i) for i, plane in enumerate(planes)), np.uint8)
    return merged.reshape(len(fields), -1)


def encode_q8_0(w: Floats) -> Bytes:
    blocks = w.reshape(-1, 32)
    d = half_step(np.abs(blocks).max(1, keepdims=True), 127)
    return np.hstack([half_bytes(d), codes(blocks / d, -127, 127)]).reshape(len(w), -1)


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
    parts = [half_bytes(d), half_bytes(dmin)]
    parts += [(six[:, :4] | (six[:, 4:] >> 4 << 6)).astype(np.uint8) for six in (scale, offset)]
    parts.append(((scale[:, 4:] & 15) | (offset[:, 4:] << 4)).astype(np.uint8))
    if bits == 5:
        parts.append(pack(q >> 4, 1, axis=1))
    parts.append(pack(q.reshape(-1, 4, 2, 32), 4, axis=2))
    return np.hstack(parts)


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


def encode_iq3_s(w: Floats) -> Bytes:
    """IQ3_S with the weights' signs and spread. Codebook entries are arbitrary, not the nearest."""
    codebook_rms = 7.594
    noise = (np.abs(w) * 2.0**40).astype(np.uint64).astype(np.uint8)
    entries, scale = noise[:, :72], noise[:, 72:80] % 8 + 8
    spread = np.sqrt(np.mean(w**2, 1, keepdims=True))
    d = spread / codebook_rms / np.sqrt(np.mean((1 + 2.0 * scale) ** 2, 1, keepdims=True))
    signs = pack((w < 0).astype(np.uint8).reshape(-1, 32, 8), 1, axis=2)
    return np.hstack([half_bytes(d), entries, signs, pack(scale.reshape(-1, 4, 2), 4, axis=2)])


@dataclass(frozen=True)
class DType:
    ggml_id: int
    unit_bytes: int
    encode: Callable[[Floats], Bytes]


F32 = DType(0, 1024, lambda w: w.astype("<f4").view(np.uint8))
F16 = DType(1, 512, half_bytes)
Q8_0 = DType(8, 272, encode_q8_0)
Q4_K = DType(12, 144, lambda w: encode_affine_k(w, 4))
Q5_K = DType(13, 176, lambda w: encode_affine_k(w, 5))
Q6_K = DType(14, 210, encode_q6_k)
IQ3_S = DType(21, 110, encode_iq3_s)


@dataclass(frozen=True)
class Mix:
    """A file type: which tensors get more bits than the rest."""

    file_type: int
    base: DType
    head: DType
    boosted: DType  # for value and down projections of the layers `boosts` picks
    boosts: Callable[[int, int], bool] = lambda layer, layers: False
    values: DType | None = None  # for every value projection


def ends_and_every_third(layer: int, layers: int) -> bool:
    first, last = layers // 8, 7 * layers // 8
    return not first <= layer < last or (layer - first) % 3 == 2


MIX_F16 = Mix(1, F16, F16, F16)
MIX_Q8_0 = Mix(7, Q8_0, Q8_0, Q8_0)
MIX_Q4_K_S = Mix(14, Q4_K, Q6_K, Q5_K, lambda layer, layers: layer < layers // 8)
MIX_Q4_K_M = Mix(15, Q4_K, Q6_K, Q6_K, ends_and_every_third)
MIX_IQ3_S = Mix(26, IQ3_S, Q6_K, IQ3_S, values=Q4_K)


@dataclass(frozen=True)
class Model:
    arch: str
    mix: Mix
    layers: int
    embd: int
    ff: int  # 0: the file has no dense feed-forward length
    heads: int
    kv_heads: int
    head_dim: int
    vocab: int
    context: int
    rope_base: float
    eps: float
    tied: bool = False
    rope_factor: float = 0.0  # Llama 3 long-context factor, stored as rope_freqs
    experts: int = 0
    experts_used: int = 0
    expert_ff: int = 0
    shared_ff: int = 0

    @property
    def hybrid(self) -> bool:
        return self.arch.startswith("qwen35")


# Gated delta net geometry, common to both Qwen3.5 presets.
GDN_CONV, GDN_HEAD_DIM, GDN_KEY_HEADS, GDN_VALUE_HEADS = 4, 128, 16, 32
FULL_ATTENTION_INTERVAL = 4

# fmt: off
LLAMA_1B = Model(
    "llama", MIX_F16, layers=16, embd=2048, ff=8192, heads=32, kv_heads=8, head_dim=64,
    vocab=128256, context=131072, rope_base=5e5, eps=1e-5, tied=True, rope_factor=32.0)
LLAMA_8B = Model(
    "llama", MIX_Q4_K_M, layers=32, embd=4096, ff=14336, heads=32, kv_heads=8, head_dim=128,
    vocab=128256, context=131072, rope_base=5e5, eps=1e-5, rope_factor=8.0)
PRESETS = {
    "mistral-7b-q4_k_s": Model(
        "llama", MIX_Q4_K_S, layers=32, embd=4096, ff=14336, heads=32, kv_heads=8, head_dim=128,
        vocab=32000, context=32768, rope_base=1e4, eps=1e-5),
    "llama-3.1-8b-q4_k_m": LLAMA_8B,
    "llama-3.1-8b-iq3_s": replace(LLAMA_8B, mix=MIX_IQ3_S),
    "llama-3.2-1b-f16": LLAMA_1B,
    "llama-3.2-1b-q4_k_m": replace(LLAMA_1B, mix=MIX_Q4_K_M),
    "qwen3-0.6b-q8_0": Model(
        "qwen3", MIX_Q8_0, layers=28, embd=1024, ff=3072, heads=16, kv_heads=8, head_dim=128,
        vocab=151936, context=40960, rope_base=1e6, eps=1e-6, tied=True),
    "qwen3-30b-a3b-q4_k_m": Model(
        "qwen3moe", MIX_Q4_K_M, layers=48, embd=2048, ff=6144, heads=32, kv_heads=4, head_dim=128,
        vocab=151936, context=40960, rope_base=1e6, eps=1e-6,
        experts=128, experts_used=8, expert_ff=768),
    "qwen3.5-9b-q4_k_m": Model(
        "qwen35", MIX_Q4_K_M, layers=32, embd=4096, ff=12288, heads=16, kv_heads=4, head_dim=256,
        vocab=248320, context=262144, rope_base=1e7, eps=1e-6),
    "qwen3.5-35b-a3b-q4_k_m": Model(
        "qwen35moe", MIX_Q4_K_M, layers=40, embd=2048, ff=0, heads=16, kv_heads=2, head_dim=256,
        vocab=248320, context=262144, rope_base=1e7, eps=1e-6,
        experts=256, experts_used=8, expert_ff=512, shared_ff=512),
}
# fmt: on


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # GGUF order: the contiguous dimension first
    dtype: DType
    fill: float | Callable[[Rng], Floats]  # a standard deviation, or the values

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.unit_bytes // UNIT


def matrix(name: str, dtype: DType, *shape: int, gain: float = 1.0) -> Tensor:
    return Tensor(f"{name}.weight", shape, dtype, gain / math.sqrt(shape[0]))


def norm(name: str, size: int) -> Tensor:
    return Tensor(f"{name}.weight", (size,), F32, lambda rng: rng.normal(1.0, 0.1, size))


def rope_divisors(m: Model) -> Floats:
    """Llama 3 scaling: slow waves are stretched, fast ones kept, the rest blended."""
    turns = 8192 / (2 * math.pi) * m.rope_base ** -(np.arange(0, m.head_dim, 2) / m.head_dim)
    keep: Floats = np.clip((turns - 1) / 3, 0, 1)
    return 1 / (keep + (1 - keep) / m.rope_factor)


def attention(m: Model, boosted: DType) -> Iterator[Tensor]:
    q_dim, kv_dim = m.heads * m.head_dim, m.kv_heads * m.head_dim
    yield matrix("attn_q", m.mix.base, m.embd, q_dim * (2 if m.hybrid else 1))  # query + gate
    yield matrix("attn_k", m.mix.base, m.embd, kv_dim)
    yield matrix("attn_v", m.mix.values or boosted, m.embd, kv_dim)
    yield matrix("attn_output", m.mix.base, q_dim, m.embd, gain=MIXER_GAIN)
    if m.arch != "llama":
        yield norm("attn_q_norm", m.head_dim)
        yield norm("attn_k_norm", m.head_dim)


def delta_net(m: Model, boosted: DType) -> Iterator[Tensor]:
    heads = GDN_VALUE_HEADS
    inner = heads * GDN_HEAD_DIM
    channels = inner + 2 * GDN_KEY_HEADS * GDN_HEAD_DIM
    yield matrix("attn_qkv", boosted, m.embd, channels)
    yield matrix("attn_gate", m.mix.base, m.embd, inner)
    yield matrix("ssm_conv1d", F32, GDN_CONV, channels)
    yield matrix("ssm_alpha", m.mix.base, m.embd, heads)
    yield matrix("ssm_beta", m.mix.base, m.embd, heads)
    yield Tensor("ssm_a", (heads,), F32, lambda rng: -rng.uniform(1, 16, heads))
    yield Tensor("ssm_dt.bias", (heads,), F32, lambda rng: rng.uniform(-7, -2, heads))
    yield norm("ssm_norm", GDN_HEAD_DIM)
    yield matrix("ssm_out", m.mix.base, inner, m.embd, gain=MIXER_GAIN)


def feed_forward(m: Model, boosted: DType) -> Iterator[Tensor]:
    def swiglu(suffix: str, width: int, *count: int) -> Iterator[Tensor]:
        yield matrix(f"ffn_gate{suffix}", m.mix.base, m.embd, width, *count)
        yield matrix(f"ffn_up{suffix}", m.mix.base, m.embd, width, *count)
        yield matrix(f"ffn_down{suffix}", boosted, width, m.embd, *count)

    def router(rng: Rng) -> Floats:
        gains = rng.lognormal(0, ROUTER_SKEW, (m.experts, 1))
        return gains * rng.normal(0, m.embd**-0.5, (m.experts, m.embd))

    if not m.experts:
        yield from swiglu("", m.ff)
        return
    yield Tensor("ffn_gate_inp.weight", (m.embd, m.experts), F32, router)
    yield from swiglu("_exps", m.expert_ff, m.experts)
    if m.shared_ff:
        yield matrix("ffn_gate_inp_shexp", F32, m.embd)
        yield from swiglu("_shexp", m.shared_ff)


def tensors(m: Model, layers: int) -> Iterator[Tensor]:
    """The model's tensors, cut to its first `layers` layers."""
    yield Tensor("token_embd.weight", (m.embd, m.vocab), m.mix.head if m.tied else m.mix.base, 1.0)
    if m.tied:  # zero-mean gains, or the input token would always have the top logit
        yield matrix("output_norm", F32, m.embd, gain=LOGIT_STD)
    else:
        yield norm("output_norm", m.embd)
        yield matrix("output", m.mix.head, m.embd, m.vocab, gain=LOGIT_STD)
    if m.rope_factor:
        yield Tensor("rope_freqs.weight", (m.head_dim // 2,), F32, lambda _: rope_divisors(m))
    for i in range(layers):
        boosted = m.mix.boosted if m.mix.boosts(i, m.layers) else m.mix.base
        mixer = delta_net if m.hybrid and (i + 1) % FULL_ATTENTION_INTERVAL else attention
        block = [
            norm("attn_norm", m.embd),
            *mixer(m, boosted),
            norm("post_attention_norm" if m.hybrid else "ffn_norm", m.embd),
            *feed_forward(m, boosted),
        ]
        yield from (replace(t, name=f"blk.{i}.{t.name}") for t in block)


def metadata(name: str, m: Model, layers: int) -> dict[str, Value]:
    hparams: dict[str, Value] = {
        "block_count": layers,
        "context_length": m.context,
        "embedding_length": m.embd,
        "feed_forward_length": m.ff,
        "vocab_size": m.vocab,
        "attention.head_count": m.heads,
        "attention.head_count_kv": m.kv_heads,
        "attention.key_length": m.head_dim,
        "attention.value_length": m.head_dim,
        "attention.layer_norm_rms_epsilon": m.eps,
        "rope.freq_base": m.rope_base,
        "expert_count": m.experts,
        "expert_used_count": m.experts_used,
        "expert_feed_forward_length": m.expert_ff,
        "expert_shared_feed_forward_length": m.shared_ff,
    }
    if m.arch == "llama":
        hparams["rope.dimension_count"] = m.head_dim
    if m.hybrid:
        hparams |= {
            "rope.dimension_count": m.head_dim // 4,
            "rope.dimension_sections": [11, 11, 10, 0],
            "ssm.conv_kernel": GDN_CONV,
            "ssm.state_size": GDN_HEAD_DIM,
            "ssm.group_count": GDN_KEY_HEADS,
            "ssm.time_step_rank": GDN_VALUE_HEADS,
            "ssm.inner_size": GDN_VALUE_HEADS * GDN_HEAD_DIM,
            "full_attention_interval": FULL_ATTENTION_INTERVAL,
        }
    return {
        "general.architecture": m.arch,
        "general.type": "model",
        "general.name": f"synthetic {name}",
        "general.file_type": m.mix.file_type,
        "general.quantization_version": 2,
        **{f"{m.arch}.{key}": value for key, value in hparams.items() if value},
        "tokenizer.ggml.model": "none",
    }


def bytes_per_token(m: Model, table: list[Tensor]) -> int:
    """Weight bytes one decoded token reads: active experts only, embeddings if tied."""
    return sum(
        t.nbytes * m.experts_used // m.experts if "_exps." in t.name else t.nbytes
        for t in table
        if m.tied or t.name != "token_embd.weight"
    )


def gguf_string(text: str) -> bytes:
    raw = text.encode()
    return struct.pack("<Q", len(raw)) + raw


def gguf_value(value: Value) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + gguf_string(value)
    if isinstance(value, list):
        return struct.pack(f"<IIQ{len(value)}i", 9, 5, len(value), *value)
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


def write_gguf(path: Path, meta: dict[str, Value], table: list[Tensor], seed: int) -> None:
    with path.open("wb") as out:
        out.write(gguf_header(meta, table))
        for t in table:
            out.writelines(chunk.data for chunk in chunks(t, seed))
            out.write(padding(t.nbytes))


def summary(name: str, m: Model, table: list[Tensor]) -> str:
    return (
        f"{name} tensors={len(table)} params={sum(math.prod(t.shape) for t in table)}"
        f" weight_bytes={sum(t.nbytes for t in table)} bytes_per_token={bytes_per_token(m, table)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", nargs="?", choices=PRESETS, metavar="PRESET")
    parser.add_argument("out", nargs="?", type=Path, metavar="OUT.gguf")
    parser.add_argument("--layers", type=int, metavar="N", help="keep only the first N layers")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="default: 0")
    parser.add_argument("--list", action="store_true", help="list the presets and their sizes")
    args = parser.parse_args()

    if args.list:
        for name, m in PRESETS.items():
            print(summary(name, m, list(tensors(m, m.layers))))
        return
    if args.out is None:
        parser.error("PRESET and OUT.gguf are required")
    m = PRESETS[args.preset]
    layers = m.layers if args.layers is None else args.layers
    fewest = FULL_ATTENTION_INTERVAL if m.hybrid else 1  # at least one attention layer
    if not fewest <= layers <= m.layers:
        parser.error(f"--layers must be between {fewest} and {m.layers} for {args.preset}")
    if args.seed < 0:
        parser.error("--seed must not be negative")

    table = list(tensors(m, layers))
    try:
        write_gguf(args.out, metadata(args.preset, m, layers), table, args.seed)
    except OSError as error:
        parser.exit(1, f"{parser.prog}: cannot write {args.out}: {error.strerror}\n")
    print(summary(args.preset, m, table))


if __name__ == "__main__":
    main()
