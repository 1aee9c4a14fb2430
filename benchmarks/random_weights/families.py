"""Each family's tensors and settings."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .blocks import F32, DType, Floats
from .shapes import Family, Model, Rng, Tensor, Value, bias, matrix, norm, normal

LOGIT_STD = 2.0
MIXER_GAIN = 0.5  # damps token mixing, which would make all positions route alike
NORMED_MIXER_GAIN = 0.125  # the same, where a norm restores a mixer's result to full size
ROUTER_SKEW = 0.2  # log-normal spread of router rows: some experts run hot
SIGMOID_GATING = 2
# Gated delta net geometry, common to both Qwen3.5 presets.
GDN_CONV, GDN_HEAD_DIM, GDN_KEY_HEADS, GDN_VALUE_HEADS = 4, 128, 16, 32
FULL_ATTENTION_INTERVAL = 4


def rope_divisors(m: Model) -> Floats:
    """Llama 3 scaling: slow waves are stretched, fast ones kept, the rest blended."""
    turns = 8192 / (2 * math.pi) * m.rope_base ** -(np.arange(0, m.head_dim, 2) / m.head_dim)
    keep: Floats = np.clip((turns - 1) / 3, 0, 1)
    return 1 / (keep + (1 - keep) / m.rope_factor)


def projections(m: Model, values: DType | None) -> Iterator[Tensor]:
    q_dim, kv_dim = m.heads * m.head_dim, m.kv_heads * m.head_dim
    yield matrix("attn_q", m.mix.base, m.embd, q_dim * (2 if m.hybrid else 1))  # query + gate
    yield matrix("attn_k", m.mix.base, m.embd, kv_dim)
    if values:
        yield matrix("attn_v", m.mix.values or values, m.embd, kv_dim)
    yield matrix("attn_output", m.mix.base, q_dim, m.embd, gain=MIXER_GAIN)


def qkv_biases(m: Model) -> Iterator[Tensor]:
    for name, heads in ("attn_q", m.heads), ("attn_k", m.kv_heads), ("attn_v", m.kv_heads):
        yield bias(name, heads * m.head_dim)


def attention(m: Model, boosted: DType) -> Iterator[Tensor]:
    yield from projections(m, boosted)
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


def swiglu(m: Model, down: DType, suffix: str, width: int, *count: int) -> Iterator[Tensor]:
    forced = m.mix.experts if count else None
    yield matrix(f"ffn_gate{suffix}", forced or m.mix.base, m.embd, width, *count)
    yield matrix(f"ffn_up{suffix}", forced or m.mix.base, m.embd, width, *count)
    yield matrix(f"ffn_down{suffix}", forced or down, width, m.embd, *count)


def router(m: Model) -> Tensor:
    def rows(rng: Rng) -> Floats:
        gains = rng.lognormal(0, ROUTER_SKEW, (m.experts, 1))
        return gains * rng.normal(0, m.embd**-0.5, (m.experts, m.embd))

    return Tensor("ffn_gate_inp.weight", (m.embd, m.experts), F32, rows)


def feed_forward(m: Model, layer: int) -> Iterator[Tensor]:
    boosted = m.mix.at(layer, m.layers)
    if not m.experts or layer < m.dense_layers:
        yield from swiglu(m, boosted, "", m.ff)
        return
    yield router(m)
    yield from swiglu(m, boosted, "_exps", m.expert_ff, m.experts)
    if m.shared_ff:
        if m.hybrid:
            yield matrix("ffn_gate_inp_shexp", F32, m.embd)
        yield from swiglu(m, boosted, "_shexp", m.shared_ff)


def sigmoid_feed_forward(m: Model, layer: int) -> Iterator[Tensor]:
    yield norm("ffn_norm", m.embd)
    yield from feed_forward(m, layer)
    if layer >= m.dense_layers:
        yield bias("exp_probs_b", m.experts)


def plain_block(m: Model, layer: int) -> Iterator[Tensor]:
    mixer = delta_net if m.hybrid and (layer + 1) % FULL_ATTENTION_INTERVAL else attention
    yield from mixer(m, m.mix.at(layer, m.layers))
    yield norm("post_attention_norm" if m.hybrid else "ffn_norm", m.embd)
    yield from feed_forward(m, layer)


def qwen2_block(m: Model, layer: int) -> Iterator[Tensor]:
    yield from projections(m, m.mix.at(layer, m.layers))
    yield from qkv_biases(m)
    yield norm("ffn_norm", m.embd)
    yield from feed_forward(m, layer)


def gemma3_block(m: Model, layer: int) -> Iterator[Tensor]:
    yield from plain_block(m, layer)
    yield norm("post_attention_norm", m.embd, NORMED_MIXER_GAIN)
    yield norm("post_ffw_norm", m.embd)


def gemma3_hparams(m: Model, layers: int) -> dict[str, Value]:
    return {
        "attention.sliding_window": 1024,
        "rope.scaling.type": "linear",
        "rope.scaling.factor": 8.0,
    }


GEMMA4_FULL_INTERVAL, GEMMA4_FULL_HEAD_DIM, GEMMA4_FULL_KV_HEADS = 6, 512, 2


def gemma4_windows(layers: int) -> list[bool]:
    return [(layer + 1) % GEMMA4_FULL_INTERVAL != 0 for layer in range(layers)]


def gemma4_block(m: Model, layer: int) -> Iterator[Tensor]:
    windows, boosted = gemma4_windows(m.layers), m.mix.at(layer, m.layers)
    if windows[layer]:  # value projections are boosted by their rank among their kind
        yield from projections(m, m.mix.at(sum(windows[:layer]), sum(windows)))
    else:
        m = replace(m, head_dim=GEMMA4_FULL_HEAD_DIM, kv_heads=GEMMA4_FULL_KV_HEADS)
        yield from projections(m, values=None)
    yield norm("attn_q_norm", m.head_dim)
    yield norm("attn_k_norm", m.head_dim, m.head_dim**-0.5)  # scores are not scaled
    yield norm("post_attention_norm", m.embd, NORMED_MIXER_GAIN)
    for name in "ffn_norm", "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2", "post_ffw_norm":
        yield norm(name, m.embd)
    yield from swiglu(m, boosted, "", m.ff)
    yield router(m)
    yield normal("ffn_gate_inp.scale", m.embd, mean=m.embd**0.5, std=1.0)
    yield matrix("ffn_gate_up_exps", m.mix.base, m.embd, 2 * m.expert_ff, m.experts)
    yield matrix("ffn_down_exps", boosted, m.expert_ff, m.embd, m.experts)
    yield normal("ffn_down_exps.scale", m.experts, mean=1.0, std=0.1)
    yield normal("layer_output_scale.weight", 1, mean=0.95, std=0.02)


def gemma4_hparams(m: Model, layers: int) -> dict[str, Value]:
    windows = gemma4_windows(layers)
    sizes = "attention.key_length", "attention.value_length", "rope.dimension_count"
    return {
        **dict.fromkeys(sizes, GEMMA4_FULL_HEAD_DIM),
        **{f"{key}_swa": m.head_dim for key in sizes},
        "attention.head_count_kv": [m.kv_heads if w else GEMMA4_FULL_KV_HEADS for w in windows],
        "attention.sliding_window": 1024,
        "attention.sliding_window_pattern": windows,
        "attention.shared_kv_layers": 0,
        "embedding_length_per_layer_input": 0,
        "rope.freq_base_swa": 1e4,
        "final_logit_softcapping": 30.0,
    }


def gemma4_rope_divisors() -> Floats:
    """Full layers turn only the first quarter of their pairs."""
    pairs = GEMMA4_FULL_HEAD_DIM // 2
    return np.where(np.arange(pairs) < pairs // 4, 1.0, 1e30)


def gpt_oss_block(m: Model, layer: int) -> Iterator[Tensor]:
    yield from projections(m, m.mix.base)
    yield from qkv_biases(m)
    yield bias("attn_output", m.embd)
    yield normal("attn_sinks.weight", m.heads, std=1.0)
    yield norm("post_attention_norm", m.embd)
    yield from feed_forward(m, layer)
    yield bias("ffn_gate_inp", m.experts)
    yield bias("ffn_gate_exps", m.expert_ff, m.experts)
    yield bias("ffn_up_exps", m.expert_ff, m.experts)
    yield bias("ffn_down_exps", m.embd, m.experts)


def gpt_oss_hparams(m: Model, layers: int) -> dict[str, Value]:
    return {
        "attention.sliding_window": 128,
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": 32.0,
        "rope.scaling.original_context_length": 4096,
    }


LFM2_ATTENTION, LFM2_TAPS = (2, 6, 10, 14, 18, 21), 3


def lfm2_block(m: Model, layer: int) -> Iterator[Tensor]:
    if layer in LFM2_ATTENTION:
        yield from attention(m, m.mix.at(LFM2_ATTENTION.index(layer), len(LFM2_ATTENTION)))
    else:
        yield matrix("shortconv.in_proj", m.mix.base, m.embd, 3 * m.embd)
        yield matrix("shortconv.conv", F32, LFM2_TAPS, m.embd)
        yield matrix("shortconv.out_proj", m.mix.base, m.embd, m.embd, gain=MIXER_GAIN)
    yield from sigmoid_feed_forward(m, layer)


def lfm2_hparams(m: Model, layers: int) -> dict[str, Value]:
    return {
        "attention.head_count_kv": [m.kv_heads * (i in LFM2_ATTENTION) for i in range(layers)],
        "shortconv.l_cache": LFM2_TAPS,
        "expert_gating_func": SIGMOID_GATING,
    }


GLM_QUERY_RANK, GLM_LATENT, GLM_ROTATED = 768, 512, 64


def glm_block(m: Model, layer: int) -> Iterator[Tensor]:
    base, inner = m.mix.base, m.heads * m.head_dim
    yield matrix("attn_q_a", base, m.embd, GLM_QUERY_RANK)
    yield norm("attn_q_a_norm", GLM_QUERY_RANK)
    yield matrix("attn_q_b", base, GLM_QUERY_RANK, inner)
    yield matrix("attn_kv_a_mqa", base, m.embd, GLM_LATENT + GLM_ROTATED)
    yield norm("attn_kv_a_norm", GLM_LATENT)
    plain = m.head_dim - GLM_ROTATED
    yield matrix("attn_k_b", base, plain, GLM_LATENT, m.heads, gain=(plain / GLM_LATENT) ** 0.5)
    yield matrix("attn_v_b", base, GLM_LATENT, m.head_dim, m.heads)
    yield matrix("attn_output", base, inner, m.embd, gain=MIXER_GAIN)
    yield from sigmoid_feed_forward(m, layer)


def glm_hparams(m: Model, layers: int) -> dict[str, Value]:
    return {
        "attention.q_lora_rank": GLM_QUERY_RANK,
        "attention.kv_lora_rank": GLM_LATENT,
        "attention.key_length": GLM_LATENT + GLM_ROTATED,
        "attention.value_length": GLM_LATENT,
        "attention.key_length_mla": m.head_dim,
        "attention.value_length_mla": m.head_dim,
        "rope.dimension_count": GLM_ROTATED,
        "expert_shared_count": m.shared_ff // m.expert_ff,
        "expert_gating_func": SIGMOID_GATING,
        "expert_group_count": 1,
        "expert_group_used_count": 1,
        "expert_weights_scale": 1.8,
        "expert_weights_norm": True,
    }


PLAIN = Family(plain_block)
QWEN2 = Family(qwen2_block)
GEMMA3 = Family(gemma3_block, gemma3_hparams, fewest_layers=6, scales_embedding=True)
GEMMA4 = Family(
    gemma4_block,
    gemma4_hparams,
    fewest_layers=GEMMA4_FULL_INTERVAL,
    scales_embedding=True,
    rope_divisors=gemma4_rope_divisors,
)
GPT_OSS = Family(gpt_oss_block, gpt_oss_hparams, fewest_layers=2)
LFM2 = Family(lfm2_block, lfm2_hparams, fewest_layers=3, final_norm="token_embd_norm")
GLM = Family(glm_block, glm_hparams, fewest_layers=2)


def tensors(m: Model, layers: int) -> Iterator[Tensor]:
    """The model's tensors, cut to its first `layers` layers."""
    family = m.family or PLAIN
    scale = math.sqrt(m.embd) if family.scales_embedding else 1.0
    embedding = m.mix.head if m.tied else m.mix.base
    yield Tensor("token_embd.weight", (m.embd, m.vocab), embedding, 1 / scale)
    if m.tied:  # zero-mean gains, or the input token would always have the top logit
        yield matrix(family.final_norm, F32, m.embd, gain=LOGIT_STD * scale)
    else:
        yield norm(family.final_norm, m.embd)
        yield matrix("output", m.mix.head, m.embd, m.vocab, gain=LOGIT_STD)
    yield from family.head(m)
    if m.rope_factor or family.rope_divisors:
        divisors = family.rope_divisors() if family.rope_divisors else rope_divisors(m)
        yield Tensor("rope_freqs.weight", divisors.shape, F32, lambda _: divisors)
    for i in range(layers):
        block = [norm("attn_norm", m.embd), *family.block(m, i)]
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
        "expert_shared_feed_forward_length": m.shared_ff if m.hybrid else 0,
        "leading_dense_block_count": m.dense_layers,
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
    hparams = {key: value for key, value in hparams.items() if value}
    hparams |= (m.family or PLAIN).hparams(m, layers)
    return {
        "general.architecture": m.arch,
        "general.type": "model",
        "general.name": f"synthetic {name}",
        "general.file_type": m.mix.file_type,
        "general.quantization_version": 2,
        **{f"{m.arch}.{key}": value for key, value in hparams.items()},
        "tokenizer.ggml.model": "none",
    }
