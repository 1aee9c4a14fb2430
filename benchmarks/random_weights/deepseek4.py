"""DeepSeek-V4-Flash's tensors and settings."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .blocks import F32, I32, Floats
from .families import MIXER_GAIN, feed_forward
from .shapes import Family, Model, Rng, Tensor, Value, bias, matrix, norm, normal

STREAMS, RANK, GROUPS, HASHED_LAYERS = 4, 1024, 8, 3
INDEX_HEADS, INDEX_DIM, INDEXED_RATIO = 64, 128, 4


def ratio(layer: int) -> int:
    return 0 if layer < 2 else 128 if layer % 2 else INDEXED_RATIO


def connection(m: Model, name: str, gates: int, parts: int) -> Iterator[Tensor]:
    yield matrix(f"{name}_fn", F32, STREAMS * m.embd, gates)
    yield normal(f"{name}_base.weight", gates, std=0.5)
    yield norm(f"{name}_scale", parts)


def compressor(m: Model, name: str, size: int, tokens: int) -> Iterator[Tensor]:
    length = 2 * size if tokens == INDEXED_RATIO else size
    yield matrix(f"{name}_kv", m.mix.base, m.embd, length)
    yield matrix(f"{name}_gate", m.mix.base, m.embd, length)
    yield normal(f"{name}_ape.weight", length, tokens, std=0.5)
    yield norm(f"{name}_norm", size)


def block(m: Model, layer: int) -> Iterator[Tensor]:
    def hashed(rng: Rng) -> Floats:
        steps = np.arange(m.experts_used) * (m.experts // m.experts_used)
        return np.asarray((rng.integers(m.experts, size=(m.vocab, 1)) + steps) % m.experts, np.float64)

    base, inner = m.mix.base, m.heads * m.head_dim
    for name in "hc_attn", "hc_ffn":
        yield from connection(m, name, (2 + STREAMS) * STREAMS, 3)
    yield matrix("attn_q_a", base, m.embd, RANK)
    yield norm("attn_q_a_norm", RANK)
    yield matrix("attn_q_b", base, RANK, inner)
    yield matrix("attn_kv", base, m.embd, m.head_dim)
    yield norm("attn_kv_a_norm", m.head_dim)
    yield normal("attn_sinks.weight", m.heads, std=1.0)
    yield matrix("attn_output_a", base, inner // GROUPS, GROUPS * RANK)
    yield matrix("attn_output_b", base, GROUPS * RANK, m.embd, gain=MIXER_GAIN)
    if ratio(layer):
        yield from compressor(m, "attn_compressor", m.head_dim, ratio(layer))
    if ratio(layer) == INDEXED_RATIO:
        yield from compressor(m, "indexer_compressor", INDEX_DIM, INDEXED_RATIO)
        yield matrix("indexer.attn_q_b", base, RANK, INDEX_HEADS * INDEX_DIM)
        yield matrix("indexer.proj", base, m.embd, INDEX_HEADS)
    yield norm("ffn_norm", m.embd)
    yield from feed_forward(m, layer)
    if layer < HASHED_LAYERS:
        yield Tensor("ffn_gate_tid2eid.weight", (m.experts_used, m.vocab), I32, hashed)
    else:
        yield bias("exp_probs_b", m.experts)


def hparams(m: Model, layers: int) -> dict[str, Value]:
    return {
        "rope.dimension_count": 64,
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": 16.0,
        "rope.scaling.original_context_length": 65536,
        "attention.q_lora_rank": RANK,
        "attention.sliding_window": 128,
        "attention.indexer.head_count": INDEX_HEADS,
        "attention.indexer.key_length": INDEX_DIM,
        "attention.indexer.top_k": 512,
        "attention.output_group_count": GROUPS,
        "attention.output_lora_rank": RANK,
        "attention.compress_ratios": [ratio(layer) for layer in range(layers)],
        "attention.compress_rope_freq_base": 160000.0,
        "hyper_connection.count": STREAMS,
        "hyper_connection.sinkhorn_iterations": 20,
        "hyper_connection.epsilon": 1e-6,
        "hash_layer_count": HASHED_LAYERS,
        "expert_shared_count": 1,
        "expert_gating_func": 4,
        "expert_weights_scale": 1.5,
        "expert_weights_norm": True,
        "swiglu_clamp_exp": 10.0,
    }


DEEPSEEK4 = Family(block, hparams, fewest_layers=4, head=lambda m: connection(m, "output_hc", STREAMS, 1))
