"""Compares the tgraph command with PEFT, on LoRA adapters of tiny models.

usage: test_adapters.py TGRAPH [--only NAME,...] [arguments for tgraph]

Exits with 77 if nothing failed but a check could not run.
"""

import functools
import json
import logging
import os
import runpy
import sys
import warnings
from pathlib import Path
from unittest import mock

import llama_cpp
import test_converter
import test_transformers as oracle
from test_transformers import TINY_MODELS, torch

try:
    import peft
except ImportError as missing:
    print(f"skipped: {missing}")
    sys.exit(oracle.SKIPPED)

EVERYWHERE = {"target_modules": "all-linear", "r": 4, "lora_alpha": 6}
ATTENTION = {"target_modules": ["q_proj", "k_proj", "v_proj", "o_proj"], "r": 5}
UNEVEN = {
    "target_modules": ["q_proj", "down_proj", "lm_head"],
    "r": 17,
    "use_rslora": True,
    "rank_pattern": {"down_proj": 2},
    "alpha_pattern": {"layers.1.self_attn.q_proj": 3},
}
DELTA_NET = {"target_modules": r".*(linear_attn\.(in|out)_proj.*|[qo]_proj|shared_expert\.up_proj)", "r": 3}
MODELS = {
    "llama-awkward": EVERYWHERE,
    "llama-biases": UNEVEN,
    "qwen3": EVERYWHERE,
    "phi3-short": EVERYWHERE,
    "gemma3-multimodal": ATTENTION,
    "qwen35-awkward": DELTA_NET,
}
# Of the conformance folders.
FOLDERS = {
    "gemma4-dense": EVERYWHERE,
    "gemma4-e": EVERYWHERE,
    "lfm2": EVERYWHERE,
    "mistral3": ATTENTION,
}


def save_adapter(base, settings, folder, seed=0):
    torch.manual_seed(seed)
    model = peft.get_peft_model(oracle.load_model(base), peft.LoraConfig(**settings))
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if "lora_B" in name:
                parameter.normal_(std=0.1)
    model.save_pretrained(folder)
    return folder


def expected_logits(base, scales, tokens):
    model = oracle.load_model(base)
    for folder, scale in scales.items():
        if isinstance(model, peft.PeftModel):
            model.load_adapter(folder, folder.name)
        else:
            model = peft.PeftModel.from_pretrained(model, folder, folder.name)
        for module in model.modules():
            if isinstance(module, peft.tuners.lora.LoraLayer):
                module.set_scale(folder.name, scale)
    model.base_model.set_adapter([folder.name for folder in scales])
    with torch.no_grad():
        adapted = model(input_ids=torch.tensor([tokens])).logits.double().numpy().ravel()
    plain = oracle.expected_logits(base, tokens)
    if oracle.np.sum((adapted - plain) ** 2) < 30 * oracle.MAX_NMSE * oracle.np.sum(plain**2):
        raise oracle.Failed("the adapter changes too little to tell")
    return adapted


def compare(base, tokens, settings, command, scratch):
    adapter = save_adapter(base, settings, scratch / "adapter")
    want = expected_logits(base, {adapter: 1}, tokens)
    return oracle.compare_logits(command, base, tokens, want, "--lora", adapter, "--context", str(len(tokens)))


def check_tiny(name, command, scratch):
    tokens = oracle.make_tiny(TINY_MODELS[name], scratch / "model")
    return compare(scratch / "model", tokens, MODELS[name], command, scratch)


def check_folder(name, command, scratch):
    base = Path(os.environ.get("TGRAPH_CONFORMANCE_DIR", "absent"), "folders", name)
    if not base.exists():
        raise oracle.Skipped("TGRAPH_CONFORMANCE_DIR is not set")
    tokens = json.loads((base / "expected.json").read_text())["tokens"][0]
    return compare(base, tokens, FOLDERS[name], command, scratch)


def check_gguf(command, scratch):
    """A GGUF model takes an adapter from llama.cpp's converter beside a PEFT folder."""
    tree = llama_cpp.source_tree()
    if tree is None:
        raise oracle.Skipped("llama.cpp's source cannot be fetched")
    sys.path[:0] = [str(tree), str(tree / "gguf-py")]
    base, model, converted = scratch / "model", scratch / "model.gguf", scratch / "first.gguf"
    tokens = oracle.make_tiny(TINY_MODELS["llama-plain"], base)
    first, second = save_adapter(base, EVERYWHERE, scratch / "a"), save_adapter(base, UNEVEN, scratch / "b", 1)
    want = expected_logits(base, {first: 1, second: -0.5}, tokens)
    with mock.patch.object(sys, "argv", ["", str(first), "--base", str(base), "--outfile", str(converted)]):
        runpy.run_path(str(tree / "convert_lora_to_gguf.py"), run_name="__main__")
    test_converter.convert(base, model, True)
    return oracle.compare_logits(command, model, tokens, want, "--lora", converted, "--lora-scaled", f"{second}:-0.5")


def check_refusals(command, scratch):
    base = scratch / "model"
    oracle.make_tiny(TINY_MODELS["llama-plain"], base)
    oracle.make_tiny(TINY_MODELS["llama-awkward"], scratch / "other")
    cases = [
        (base, ATTENTION | {"use_dora": True}, "use_dora"),
        (base, ATTENTION | {"init_lora_weights": "pissa"}, "init_lora_weights"),
        (base, ATTENTION | {"modules_to_save": ["lm_head"]}, "lm_head.weight"),
        (base, ATTENTION | {"alpha_pattern": {".*q_proj": 2}}, "regular expressions"),
        (base, {"target_modules": ["embed_tokens"]}, "token embeddings"),
        (scratch / "other", ATTENTION, "another model"),
    ]
    for index, (made_for, settings, cause) in enumerate(cases):
        try:
            command.run("plan", base, "--lora", save_adapter(made_for, settings, scratch / str(index)))
        except oracle.Failed as refusal:
            if cause not in str(refusal):
                raise
        else:
            raise oracle.Failed(f"an adapter with {settings} was taken")
    return f"{len(cases)} causes named"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    checks = {name: functools.partial(check_tiny, name) for name in MODELS}
    checks |= {name: functools.partial(check_folder, name) for name in FOLDERS}
    sys.exit(oracle.main(__doc__, checks | {"gguf": check_gguf, "refusals": check_refusals}))
