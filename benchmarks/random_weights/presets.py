"""The sizes of public models."""

from __future__ import annotations

from dataclasses import replace

from .deepseek4 import DEEPSEEK4
from .families import GEMMA3, GEMMA4, GLM, GPT_OSS, LFM2, QWEN2
from .shapes import MIX_F16, MIX_IQ3_S, MIX_MXFP4, MIX_Q4_K_M, MIX_Q4_K_S, MIX_Q8_0, Model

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
    "llama-3.1-8b-f16": replace(LLAMA_8B, mix=MIX_F16),
    "llama-3.1-8b-q4_k_m": LLAMA_8B,
    "llama-3.1-8b-iq3_s": replace(LLAMA_8B, mix=MIX_IQ3_S),
    "llama-3.3-70b-q4_k_m": Model(
        "llama", MIX_Q4_K_M, layers=80, embd=8192, ff=28672, heads=64, kv_heads=8, head_dim=128,
        vocab=128256, context=131072, rope_base=5e5, eps=1e-5, rope_factor=8.0),
    "llama-3.2-1b-f16": LLAMA_1B,
    "llama-3.2-1b-q4_k_m": replace(LLAMA_1B, mix=MIX_Q4_K_M),
    "qwen2.5-7b-q4_k_m": Model(
        "qwen2", MIX_Q4_K_M, layers=28, embd=3584, ff=18944, heads=28, kv_heads=4, head_dim=128,
        vocab=152064, context=32768, rope_base=1e6, eps=1e-6, family=QWEN2),
    "qwen3-0.6b-q8_0": Model(
        "qwen3", MIX_Q8_0, layers=28, embd=1024, ff=3072, heads=16, kv_heads=8, head_dim=128,
        vocab=151936, context=40960, rope_base=1e6, eps=1e-6, tied=True),
    "qwen3-32b-q4_k_m": Model(
        "qwen3", MIX_Q4_K_M, layers=64, embd=5120, ff=25600, heads=64, kv_heads=8, head_dim=128,
        vocab=151936, context=40960, rope_base=1e6, eps=1e-6),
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
    "gemma-3-12b-q4_k_m": Model(
        "gemma3", MIX_Q4_K_M, layers=48, embd=3840, ff=15360, heads=16, kv_heads=8, head_dim=256,
        vocab=262208, context=131072, rope_base=1e6, eps=1e-6, tied=True, family=GEMMA3),
    "gemma-4-26b-a4b-q4_k_m": Model(
        "gemma4", MIX_Q4_K_M, layers=30, embd=2816, ff=2112, heads=16, kv_heads=8, head_dim=256,
        vocab=262144, context=262144, rope_base=1e6, eps=1e-6, tied=True,
        experts=128, experts_used=8, expert_ff=704, family=GEMMA4),
    "gpt-oss-20b-mxfp4": Model(
        "gpt-oss", MIX_MXFP4, layers=24, embd=2880, ff=2880, heads=64, kv_heads=8, head_dim=64,
        vocab=201088, context=131072, rope_base=1.5e5, eps=1e-5,
        experts=32, experts_used=4, expert_ff=2880, family=GPT_OSS),
    "lfm2-8b-a1b-q4_k_m": Model(
        "lfm2moe", MIX_Q4_K_M, layers=24, embd=2048, ff=7168, heads=32, kv_heads=8, head_dim=64,
        vocab=65536, context=128000, rope_base=1e6, eps=1e-5, tied=True,
        experts=32, experts_used=4, expert_ff=1792, dense_layers=2, family=LFM2),
    "glm-4.7-flash-q4_k_m": Model(
        "deepseek2", MIX_Q4_K_M, layers=47, embd=2048, ff=10240, heads=20, kv_heads=1, head_dim=256,
        vocab=154880, context=202752, rope_base=1e6, eps=1e-5,
        experts=64, experts_used=4, expert_ff=1536, shared_ff=1536, dense_layers=1, family=GLM),
    "deepseek-v4-flash-mxfp4": Model(
        "deepseek4", MIX_MXFP4, layers=43, embd=4096, ff=0, heads=64, kv_heads=1, head_dim=512,
        vocab=129280, context=1048576, rope_base=1e4, eps=1e-6,
        experts=256, experts_used=6, expert_ff=2048, shared_ff=2048, family=DEEPSEEK4),
}
# fmt: on
