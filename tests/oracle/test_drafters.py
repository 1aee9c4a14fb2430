"""Compares the logits of DFlash's drafts with transformers', and those of DeepSeek-4's drafter with llama.cpp's.

usage: test_drafters.py TGRAPH [--only NAME,...]

The second needs TGRAPH_LLAMA_CPP_LIBRARIES, the folder that holds a build of llama.cpp 1.0.0's libllama.so.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import test_converter as converter
import test_transformers as oracle
import torch
from safetensors.torch import load_file, save_file

BLOCK, MASK, MARKOV_RANK = 5, 3, 32


def numbers(*words):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise oracle.Failed(f"{words[0]} exited with {result.returncode}: {result.stderr[-2000:]}")
    return np.array(result.stdout.split(), float)


def drafts(command, target, drafter, tokens, ranks=1):
    return numbers(Path(command.path).with_name("draft_logits"), target, drafter, ranks, *tokens)


def check_dflash(command, scratch):
    folder, target = (converter.copy_folder(name, scratch) for name in ("dflash", "qwen3"))
    converter.convert(folder, scratch / "dflash.gguf", target=target, mask=2)
    texts = json.loads((folder / "expected.json").read_text())["tokens"]
    return ", ".join(
        oracle.compare_values(drafts(command, target, drafter, text, ranks), wanted.ravel())
        for text, wanted in zip(texts, np.load(folder / "expected.npy"), strict=True)
        for drafter, ranks in ((folder, 1), (folder, 3), (scratch / "dflash.gguf", 1))
    )


def add_drafter(folder):
    """Cuts the model to the two layers whose ratios llama.cpp has, and adds two of a drafter, made of their parts."""
    tensors = load_file(folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    width, vocabulary = config["hidden_size"], config["vocab_size"]
    torch.manual_seed(1)
    own = {
        "0.main_proj.weight": torch.randn(width, 2 * width) / width**0.5,
        "0.main_norm.weight": torch.rand(width) + 0.5,
        "1.markov_head.markov_w1.weight": torch.randn(vocabulary, MARKOV_RANK),
        "1.markov_head.markov_w2.weight": torch.randn(vocabulary, MARKOV_RANK) / MARKOV_RANK**0.5,
    }
    for name, tensor in tensors.items():
        if name.startswith(("hc_head", "norm.")):
            own[f"1.{name}"] = tensor.clone()
        elif name.startswith(("layers.1.", "layers.2.")) and "compressor" not in name and "indexer" not in name:
            own[f"{int(name[7]) - 1}{name[8:]}"] = tensor.clone()
    kept = {name: tensor for name, tensor in tensors.items() if not name.startswith("layers.2.")}
    save_file(kept | {f"mtp.{name}": tensor for name, tensor in own.items()}, folder / "model.safetensors")
    config |= {"num_hidden_layers": 2, "compress_ratios": [0, 4], "index_topk": 64, "dspark_block_size": BLOCK}
    (folder / "config.json").write_text(json.dumps(config | {"dspark_target_layer_ids": [0, 1]}))


def check_deepseek4(command, scratch):
    libraries = os.environ.get("TGRAPH_LLAMA_CPP_LIBRARIES")
    if not libraries:
        return "left out, as TGRAPH_LLAMA_CPP_LIBRARIES is not set"
    tree, peer = converter.llama_cpp.source_tree(), scratch / "llama_drafts"
    includes = [f"-I{tree}/include", f"-I{tree}/ggml/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    subprocess.run(["cc", Path(__file__).with_name("llama_drafts.c"), *includes, "-lllama", "-o", peer], check=True)

    folder = converter.copy_folder("deepseek4", scratch)
    add_drafter(folder)
    target, drafter = scratch / "target.gguf", scratch / "drafter.gguf"
    converter.convert(folder, target)
    converter.convert(folder, drafter, target=folder, mask=MASK)
    reports = []
    for length in (3, 40):
        text = list(np.random.default_rng(length).integers(72, size=length))
        wanted = numbers(peer, target, drafter, BLOCK, MASK, *text)
        command.run("logits", target, "--tokens", ",".join(map(str, text[:-1])), "--out", scratch / "logits.f32")
        reports.append(oracle.compare_values(np.fromfile(scratch / "logits.f32", "<f4")[-72:], wanted[:72]))
        reports += [oracle.compare_values(drafts(command, target, drafter, text, n), wanted[72:]) for n in (1, 2)]
    return ", ".join(reports)


if __name__ == "__main__":
    converter.main(__doc__, {"dflash": check_dflash, "deepseek4": check_deepseek4})
