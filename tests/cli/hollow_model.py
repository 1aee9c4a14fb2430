"""Writes GGUF files with the sizes of real models, whose weights are a hole in the file. They can be planned."""

import math
import struct
from dataclasses import dataclass

from tiny_model import TYPE_IDS, encode

# A GGUF type's id, and the bytes of 32 values.
F32, F16, Q8_0, IQ3_S, IQ1_M = (0, 128), (1, 64), (8, 34), (21, 110 / 8), (29, 56 / 8)
LAYERS = 6  # Enough for every kind.


@dataclass
class Sizes:
    architecture: str
    width: int
    feed_forward: int  # Of one expert, if there are any.
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    experts: int = 0
    used: int = 0
    value_heads: int = 0  # Of its delta nets.


MODELS = {
    "SmolLM2-135M": Sizes("llama", 576, 1536, 9, 3, 64, 49152),
    "Llama-2-13B": Sizes("llama", 5120, 13824, 40, 40, 128, 32000),
    "Llama-3.2-1B": Sizes("llama", 2048, 8192, 32, 8, 64, 128256),
    "Llama-3.2-3B": Sizes("llama", 3072, 8192, 24, 8, 128, 128256),
    "Llama-3.1-8B": Sizes("llama", 4096, 14336, 32, 8, 128, 128256),
    "Llama-3.3-70B": Sizes("llama", 8192, 28672, 64, 8, 128, 128256),
    "Llama-3.1-405B": Sizes("llama", 16384, 53248, 128, 8, 128, 128256),
    "Mistral-Small-24B": Sizes("llama", 5120, 32768, 32, 8, 128, 131072),
    "Mistral-Large-123B": Sizes("llama", 12288, 28672, 96, 8, 128, 32768),
    "Qwen2.5-0.5B": Sizes("qwen2", 896, 4864, 14, 2, 64, 151936),
    "Qwen2.5-7B": Sizes("qwen2", 3584, 18944, 28, 4, 128, 152064),
    "Qwen2.5-72B": Sizes("qwen2", 8192, 29568, 64, 8, 128, 152064),
    "Qwen3-0.6B": Sizes("qwen3", 1024, 3072, 16, 8, 128, 151936),
    "Qwen3-14B": Sizes("qwen3", 5120, 17408, 40, 8, 128, 151936),
    "Qwen3-32B": Sizes("qwen3", 5120, 25600, 64, 8, 128, 151936),
    "Qwen3-30B-A3B": Sizes("qwen3moe", 2048, 768, 32, 4, 128, 151936, 128, 8),
    "Qwen3-235B-A22B": Sizes("qwen3moe", 4096, 1536, 64, 4, 128, 151936, 128, 8),
    "Qwen3-Next-80B": Sizes("qwen3next", 2048, 512, 16, 2, 256, 151936, 512, 10, 32),
    "Qwen3.5-0.8B": Sizes("qwen35", 1024, 3584, 8, 2, 256, 248320, value_heads=16),
    "Qwen3.5-9B": Sizes("qwen35", 4096, 12288, 16, 4, 256, 248320, value_heads=32),
    "Qwen3.5-27B": Sizes("qwen35", 5120, 17408, 24, 4, 256, 248320, value_heads=48),
    "Qwen3.5-35B-A3B": Sizes("qwen35moe", 2048, 512, 16, 2, 256, 248320, 256, 8, 32),
    "Qwen3.5-397B-A17B": Sizes("qwen35moe", 4096, 1024, 32, 2, 256, 248320, 512, 10, 64),
    "Phi-3-mini": Sizes("phi3", 3072, 8192, 32, 32, 96, 32064),
    "Phi-4": Sizes("phi3", 5120, 17920, 40, 10, 128, 100352),
    "Gemma-3-1B": Sizes("gemma3", 1152, 6912, 4, 1, 256, 262144),
    "Gemma-3-12B": Sizes("gemma3", 3840, 15360, 16, 8, 256, 262208),
    "Gemma-3-27B": Sizes("gemma3", 5376, 21504, 32, 16, 128, 262208),
}


def settings_of(m):
    own = {
        "block_count": LAYERS,
        "context_length": 32768,
        "embedding_length": m.width,
        "feed_forward_length": m.feed_forward,
        "attention.head_count": m.heads,
        "attention.head_count_kv": m.kv_heads,
        "attention.key_length": m.head_size,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "attention.sliding_window": 1024 if m.architecture == "gemma3" else 0,
        "expert_used_count": m.used,
    }
    if m.value_heads:
        own |= {"ssm.state_size": 128, "ssm.group_count": 16, "ssm.time_step_rank": m.value_heads}
        own |= {"rope.dimension_count": 64, "rope.dimension_sections": [11, 11, 10, 0]}
    return {"general.architecture": m.architecture} | {f"{m.architecture}.{key}": own[key] for key in own if own[key]}


def mixer_of(m, layer):
    """Each tensor's name and extents."""
    if m.value_heads and layer % 4 != 3:
        inner = 128 * m.value_heads
        yield from {
            "attn_qkv": (m.width, inner + 4096),
            "attn_gate": (m.width, inner),
            "ssm_out": (inner, m.width),
        }.items()
        yield from {"ssm_alpha": (m.width, m.value_heads), "ssm_beta": (m.width, m.value_heads)}.items()
        yield from {"ssm_conv1d": (4, inner + 4096), "ssm_norm": (128,), "ssm_a": (m.value_heads,)}.items()
        yield "ssm_dt.bias", (m.value_heads,)
        return
    queries, keys = m.heads * m.head_size, m.kv_heads * m.head_size
    yield "attn_q", (m.width, queries * (2 if m.value_heads else 1))
    yield from {"attn_k": (m.width, keys), "attn_v": (m.width, keys), "attn_output": (queries, m.width)}.items()
    if m.architecture not in ("llama", "qwen2", "phi3"):
        yield from ((name, (m.head_size,)) for name in ("attn_q_norm", "attn_k_norm"))


def layer_of(m, layer):
    yield from mixer_of(m, layer)
    norms = ["attn_norm", "post_attention_norm" if m.value_heads else "ffn_norm"]
    norms += ["post_attention_norm", "post_ffw_norm"] if m.architecture == "gemma3" else []
    yield from ((name, (m.width,)) for name in norms)
    stacks = {"_exps": (m.experts,)} if m.experts else {"": ()}
    if m.experts:
        yield "ffn_gate_inp", (m.width, m.experts)
    if m.experts and m.value_heads:
        stacks["_shexp"] = ()
        yield "ffn_gate_inp_shexp", (m.width,)
    for ending, count in stacks.items():
        yield from ((name + ending, (m.width, m.feed_forward, *count)) for name in ("ffn_gate", "ffn_up"))
        yield "ffn_down" + ending, (m.feed_forward, m.width, *count)


def write(path, m, matrix_type):
    tensors = {"token_embd": (m.width, m.vocabulary), "output_norm": (m.width,)}
    tensors |= {f"blk.{layer}.{name}": extents for layer in range(LAYERS) for name, extents in layer_of(m, layer)}
    settings = settings_of(m)
    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings))
    for key, value in settings.items():
        head += encode(key) + struct.pack("<I", TYPE_IDS[type(value)]) + encode(value)
    size = 0
    for name, extents in tensors.items():
        is_small = len(extents) == 1 or name.endswith(("ffn_gate_inp", "conv1d"))
        kind, bytes_each = F32 if is_small else matrix_type if extents[0] % 256 == 0 else Q8_0
        head += encode(name if name.endswith(("ssm_a", ".bias")) else name + ".weight")
        head += struct.pack(f"<I{len(extents)}QIQ", len(extents), *extents, kind, size)
        size += 32 * math.ceil(math.prod(extents) * bytes_each / 32 / 32)
    with path.open("wb") as file:
        file.write(head + bytes(-len(head) % 32))
        file.truncate(file.tell() + size)
    return path
