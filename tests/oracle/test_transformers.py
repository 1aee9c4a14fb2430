"""Compares the tgraph command with transformers, on Hugging Face folders.

usage: test_transformers.py TGRAPH [--only NAME,...] [arguments for tgraph]

A NAME is a check or the part of one before its hyphen, such as "llama" or "real".
TGRAPH_TEST_MODEL names the folder of a real model. Exits with 77 if nothing failed but a check could not run.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SKIPPED = 77

try:
    import numpy as np
    import torch
    import transformers
    from safetensors.torch import load_file, save_file
except ImportError as missing:
    print(f"skipped: {missing}")
    sys.exit(SKIPPED)

MAX_NMSE = 1e-4
MAX_PERPLEXITY_CHANGE = 0.01
MIN_ROUTER_MARGIN = 0.05
CONTEXT = 64
TOKENS = 48
ENGLISH_TEXT = Path("/usr/share/common-licenses/GPL-3")

SIZES = {
    "vocab_size": 257,
    "hidden_size": 128,
    "intermediate_size": 224,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 256,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


@dataclass
class Tiny:
    """A random model. `settings` override SIZES."""

    model_type: str
    settings: dict[str, Any] = field(default_factory=dict)
    dtype: torch.dtype = torch.float32
    shard_size: str = "1GB"
    packs_experts: bool = False
    predicts: bool = False  # Adds the `mtp` tensors, which transformers neither makes nor reads.


def rope(kind: str, **parameters: Any) -> dict[str, Any]:
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 5000.0, **parameters}}


def long_rope(original_context: int) -> dict[str, Any]:
    factors = {"short_factor": np.linspace(1, 2, 24).tolist(), "long_factor": np.linspace(1.5, 9, 24).tolist()}
    return {
        "hidden_size": 256,
        "original_max_position_embeddings": original_context,
        **rope("longrope", partial_rotary_factor=0.75, **factors),
    }


AWKWARD = {
    "hidden_size": 96,
    "head_dim": 80,
    "num_attention_heads": 6,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
    **rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=64),
}
YARN = {"factor": 4.0, "original_max_position_embeddings": 64}
RAMP = {"beta_fast": 8.0, "beta_slow": 0.5, "truncate": False, "attention_factor": 1.4}
WINDOW = {"use_sliding_window": True, "sliding_window": 8}
GEMMA = {
    "num_hidden_layers": 3,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "sliding_window": 8,
    "query_pre_attn_scalar": 64,
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
        "sliding_attention": {"rope_type": "default", "rope_theta": 500.0},
    },
}
EXPERTS = {"num_experts": 12, "num_experts_per_tok": 3, "moe_intermediate_size": 64}
SHARED_EXPERT = {**EXPERTS, "shared_expert_intermediate_size": 96}
LINEAR, FULL = "linear_attention", "full_attention"
HYBRID = {
    "num_hidden_layers": 3,
    "layer_types": [LINEAR, FULL, LINEAR],
    "linear_key_head_dim": 64,
    "linear_value_head_dim": 64,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
}
# Sections that would leave pairs unturned if GGUF's rope took them as they are.
UNEVEN_SECTIONS = rope("yarn", partial_rotary_factor=0.5, mrope_section=[8, 4, 4], mrope_interleaved=True, **YARN)

SIGLIP = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
QWEN_VISION = {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 2, "out_hidden_size": 128}
VISION_TOWERS = {"gemma3": SIGLIP, "qwen3_5": QWEN_VISION, "qwen3_5_moe": QWEN_VISION}

TINY_MODELS = {
    "llama-plain": Tiny("llama"),
    "llama-awkward": Tiny("llama", AWKWARD, torch.bfloat16, shard_size="200KB"),
    "llama-odd": Tiny("llama", {**AWKWARD, "intermediate_size": 211}),
    "llama-biases": Tiny("llama", {"attention_bias": True, "mlp_bias": True}, torch.float16),
    "llama-linear": Tiny("llama", rope("linear", factor=4.0)),
    "llama-yarn": Tiny("llama", rope("yarn", **YARN)),
    "llama-mscale": Tiny("llama", rope("yarn", mscale=1.0, mscale_all_dim=1.0, **YARN)),
    "llama-ramp": Tiny("llama", rope("yarn", **YARN, **RAMP)),
    "llama-windowless": Tiny("llama", {"sliding_window": 8}),
    "mistral": Tiny("mistral", {"sliding_window": 8}, torch.bfloat16),
    "mistral-listed": Tiny("mistral", {"sliding_window": 8, "layer_types": ["full_attention", "sliding_attention"]}),
    "qwen2": Tiny("qwen2", rope("yarn", **YARN)),
    "qwen2-window": Tiny("qwen2", {**WINDOW, "max_window_layers": 1}),
    "qwen3": Tiny("qwen3", {"head_dim": 128, "tie_word_embeddings": True}, torch.bfloat16),
    "qwen3moe-separate": Tiny("qwen3_moe", {**EXPERTS, "norm_topk_prob": True}, torch.bfloat16, shard_size="500KB"),
    "qwen3moe-packed": Tiny("qwen3_moe", {**EXPERTS, "norm_topk_prob": True}, packs_experts=True),
    "qwen3moe-window": Tiny("qwen3_moe", {**EXPERTS, **WINDOW, "norm_topk_prob": True}),
    "qwen3next-plain": Tiny("qwen3_next", HYBRID | SHARED_EXPERT, torch.bfloat16),
    "qwen3next-mtp": Tiny("qwen3_next", HYBRID | SHARED_EXPERT, packs_experts=True, predicts=True),
    "qwen35-text": Tiny("qwen3_5_text", {**HYBRID, "linear_num_value_heads": 2, "tie_word_embeddings": True}),
    "qwen35-awkward": Tiny("qwen3_5_text", {**HYBRID, **UNEVEN_SECTIONS, "layer_types": [FULL, LINEAR, LINEAR]}),
    "qwen35-multimodal": Tiny("qwen3_5", HYBRID, torch.bfloat16, predicts=True),
    "qwen35moe-text": Tiny("qwen3_5_moe_text", HYBRID | SHARED_EXPERT, predicts=True),
    "qwen35moe-multimodal": Tiny("qwen3_5_moe", HYBRID | SHARED_EXPERT, torch.bfloat16, "1MB", packs_experts=True),
    "phi3-short": Tiny("phi3", long_rope(TOKENS)),
    "phi3-long": Tiny("phi3", long_rope(TOKENS - 1)),
    "phi3-window": Tiny("phi3", {"hidden_size": 256, "sliding_window": 8}),
    "gemma3-text": Tiny("gemma3_text", {**GEMMA, "final_logit_softcapping": 3.0, "query_pre_attn_scalar": 100}),
    "gemma3-irregular": Tiny("gemma3_text", {**GEMMA, "layer_types": ["full_attention", *2 * ["sliding_attention"]]}),
    "gemma3-multimodal": Tiny("gemma3", GEMMA, torch.bfloat16),
}


class Skipped(Exception):
    pass


class Failed(Exception):
    pass


@dataclass
class Command:
    path: str
    extra: list[str]

    def run(self, *arguments: str | Path) -> str:
        line = [self.path, *map(str, arguments), *self.extra]
        result = subprocess.run(line, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise Failed(f"tgraph exited with {result.returncode}: {result.stderr.strip()}")
        return result.stdout


def make_config(tiny: Tiny) -> Any:
    settings = SIZES | tiny.settings
    vision = VISION_TOWERS.get(tiny.model_type)
    if vision is None:
        return transformers.AutoConfig.for_model(tiny.model_type, **settings)
    return transformers.AutoConfig.for_model(tiny.model_type, text_config=settings, vision_config=dict(vision))


def model_class(config: Any) -> Any:
    """AutoModelForCausalLM would leave out Qwen3.5's vision tower."""
    is_multimodal = config.model_type in [*VISION_TOWERS, "mistral3"]
    return transformers.AutoModelForImageTextToText if is_multimodal else transformers.AutoModelForCausalLM


def add_prediction_head(file: Path) -> None:
    """Its block is a copy of block 1, which has attention."""
    tensors = load_file(file)
    for name, tensor in list(tensors.items()):
        if rest := name.partition("model.layers.1.")[2]:
            tensors[f"mtp.layers.0.{rest}"] = tensor.clone()
    width = SIZES["hidden_size"]
    tensors["mtp.fc.weight"] = torch.randn(width, 2 * width) / width
    for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"):
        tensors[f"mtp.{name}.weight"] = 0.2 * torch.randn(width)
    save_file(tensors, file, {"format": "pt"})


def save_random_model(tiny: Tiny, folder: Path) -> None:
    """transformers' own initial values (unit norms, zero biases, nearly flat attention) would hide mistakes."""
    torch.manual_seed(0)
    config = make_config(tiny)
    model = model_class(config).from_config(config)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name.endswith("A_log"):
                parameter.uniform_(-4, 0)  # So that a delta net remembers more than its last token.
            elif parameter.dim() == 1:
                parameter.add_(0.2 * torch.randn_like(parameter))
            else:
                parameter.normal_(std=parameter.shape[-1] ** -0.5)
    model.to(tiny.dtype).save_pretrained(
        folder, max_shard_size=tiny.shard_size, save_original_format=not tiny.packs_experts
    )
    if tiny.predicts:
        add_prediction_head(folder / "model.safetensors")


def load_model(folder: Path) -> Any:
    loader = model_class(transformers.AutoConfig.from_pretrained(folder))
    return loader.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")


def avoid_router_ties(model: Any, tokens: list[int]) -> None:
    """Replaces each token for which mere rounding could choose another expert."""
    margins = []
    for name, module in model.named_modules():
        if name.endswith("mlp.gate"):
            module.register_forward_hook(
                lambda router, _, results: margins.append(-results[0].topk(router.top_k + 1).values.diff()[:, -1])
            )
    for _ in range(10 * len(tokens)):
        margins.clear()
        with torch.no_grad():
            model(torch.tensor([tokens]))
        close = (torch.stack(margins) < MIN_ROUTER_MARGIN).any(0).nonzero()
        if len(close) == 0:
            return
        tokens[close[0]] = (tokens[close[0]] + 1) % SIZES["vocab_size"]
    raise Failed("no tokens were found that the routers are sure of")


def expected_logits(folder: Path, tokens: list[int]) -> np.ndarray:
    with torch.no_grad():
        return load_model(folder)(torch.tensor([tokens])).logits.double().numpy().ravel()


def compare_logits(command: Command, model: Path, tokens: list[int], want: np.ndarray, *arguments: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "logits.f32")
        command.run("logits", model, "--tokens", ",".join(map(str, tokens)), "--out", out, *arguments)
        return compare_values(np.fromfile(out, dtype="<f4"), want)


def compare_values(got: np.ndarray, want: np.ndarray) -> str:
    if got.size != want.size:
        raise Failed(f"{got.size} logits, not {want.size}")
    nmse = np.sum((got - want) ** 2) / np.sum(want**2)
    if not nmse <= MAX_NMSE:
        raise Failed(f"NMSE {nmse:.2e}, over {MAX_NMSE:.0e}")
    return f"NMSE {nmse:.2e}"


def make_tiny(tiny: Tiny, folder: Path) -> list[int]:
    """Saves the model, and returns tokens to try it on."""
    save_random_model(tiny, folder)
    tokens = np.random.default_rng(0).integers(SIZES["vocab_size"], size=TOKENS).tolist()
    tokens[-1] = SIZES["vocab_size"] - 1
    if "num_experts" in tiny.settings:
        avoid_router_ties(load_model(folder), tokens)
    return tokens


def check_tiny(tiny: Tiny, command: Command, scratch: Path) -> str:
    tokens = make_tiny(tiny, scratch)
    return compare_logits(command, scratch, tokens, expected_logits(scratch, tokens), "--context", str(CONTEXT))


def real_model() -> Path:
    folder = os.environ.get("TGRAPH_TEST_MODEL")
    if not folder or not Path(folder, "config.json").exists():
        raise Skipped("TGRAPH_TEST_MODEL does not name a model folder")
    return Path(folder)


def check_real_logits(command: Command, scratch: Path) -> str:
    folder = real_model()
    text = (
        "The lighthouse keeper climbed 142 steps each evening. From the top she could see three villages, a ruined "
        "mill and, on clear days, the coast of France.\n\ndef area(radius):\n    return 3.14159 * radius ** 2\n"
    )
    tokens = transformers.AutoTokenizer.from_pretrained(folder).encode(text)
    return compare_logits(command, folder, tokens, expected_logits(folder, tokens))


def check_real_perplexity(command: Command, scratch: Path) -> str:
    folder = real_model()
    if not ENGLISH_TEXT.exists():
        raise Skipped(f"{ENGLISH_TEXT} is missing")
    text = scratch / "text.txt"
    text.write_text(" ".join(ENGLISH_TEXT.read_text().split()[:2000]))

    plain = float(command.run("perplexity", folder, "-f", text).split()[-1])
    quantised = float(command.run("perplexity", folder, "-f", text, "--quantize", "q8_0").split()[-1])
    report = f"perplexity {plain:.4f}, and {quantised:.4f} at Q8_0"
    # Two equally broken runs would agree too, but no working model finds English this surprising.
    if not (1 < plain < 100 and abs(quantised / plain - 1) <= MAX_PERPLEXITY_CHANGE):
        raise Failed(report)
    return report


Check = Callable[[Command, Path], str]
CHECKS: dict[str, Check] = {
    **{name: functools.partial(check_tiny, tiny) for name, tiny in TINY_MODELS.items()},
    "real-logits": check_real_logits,
    "real-perplexity": check_real_perplexity,
}


def run_check(name: str, check: Check, command: Command) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            outcome, report = "ok", check(command, Path(scratch))
        except Skipped as reason:
            outcome, report = "skipped", str(reason)
        except Failed as reason:
            outcome, report = "FAILED", str(reason)
    print(f"{outcome:8}{name:22}{report}", flush=True)
    return outcome


def main(usage: str, checks: dict[str, Check]) -> int:
    parser = argparse.ArgumentParser(description=usage, allow_abbrev=False)
    parser.add_argument("tgraph")
    parser.add_argument("--only", default=",".join(checks), help="from: " + ", ".join(checks))
    arguments, extra = parser.parse_known_args()
    if not any(argument.startswith("--device") for argument in extra):
        extra += ["--device", "cpu"]

    names = []
    for wanted in arguments.only.split(","):
        matches = [name for name in checks if wanted in (name, name.split("-")[0])]
        if not matches:
            parser.error(f"there is no check called {wanted}")
        names += matches

    torch.set_num_threads(1)  # More only spin on models so small.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    outcomes = {run_check(name, checks[name], Command(arguments.tgraph, extra)) for name in dict.fromkeys(names)}
    if "FAILED" in outcomes:
        return 1
    return SKIPPED if "skipped" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main(__doc__, CHECKS))
