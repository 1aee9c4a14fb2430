"""Converts tiny models with llama.cpp's converter, and compares the tgraph command's logits with transformers'.

usage: test_converter.py TGRAPH [--only NAME,...] [arguments for tgraph]

Exits with 77 if llama.cpp's source cannot be fetched.
"""

import contextlib
import functools
import io
import json
import logging
import os
import shutil
import sys
from pathlib import Path

import llama_cpp
import test_transformers as oracle
from test_transformers import GEMMA, HYBRID, SIZES, TINY_MODELS, UNEVEN_SECTIONS, YARN, Command, Tiny, rope

# The converter writes neither a pattern of windows nor an attention scale, so these are those of the released models.
RELEASED_GEMMA = GEMMA | {
    "num_hidden_layers": 6,
    "layer_types": 5 * ["sliding_attention"] + ["full_attention"],
    "final_logit_softcapping": 3.0,
}

# Each is converted as it is by default, and with the converter's options that fuse matrices.
MODELS = {
    **{name: TINY_MODELS[name] for name in ("llama-awkward", "llama-biases", "llama-linear", "llama-ramp")},
    **{name: TINY_MODELS[name] for name in ("qwen2", "qwen3")},
    "qwen3-cancelled": Tiny("qwen3", rope("yarn", **YARN, attn_factor=0.8782488562869419)),
    "qwen3moe": TINY_MODELS["qwen3moe-packed"],
    "qwen3next": TINY_MODELS["qwen3next-mtp"],
    "qwen35-multimodal": TINY_MODELS["qwen35-multimodal"],
    "qwen35-sections": Tiny("qwen3_5_text", HYBRID | UNEVEN_SECTIONS, predicts=True),
    "qwen35moe": TINY_MODELS["qwen35moe-text"],
    **{name: TINY_MODELS[name] for name in ("phi3-short", "phi3-long", "phi3-window")},
    "gemma3": Tiny("gemma3_text", RELEASED_GEMMA),
}


# Of the conformance folders.
FOLDERS = (
    "deepseek2-v2 deepseek2-v3 gemma4-dense gemma4-e gemma4-moe glm4moe gpt-oss-mxfp4 lfm2 lfm2moe mistral3 mixtral "
    "bert-mean xlm-roberta-first"
)


def convert(folder: Path, to: Path, fuses: bool) -> None:
    """As convert_hf_to_gguf.py does, but without a tokenizer."""
    import conversion
    import gguf

    # Gemma's converter counts the tokens.
    vocabulary = {"model": {"vocab": list(range(SIZES["vocab_size"]))}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(vocabulary))
    settings = conversion.ModelBase.load_hparams(folder, False)
    converter = conversion.get_model_class(conversion.get_model_architecture(settings, conversion.ModelType.TEXT))
    can_fuse_experts = gguf.MODEL_TENSOR.FFN_GATE_UP_EXP in gguf.MODEL_TENSORS[converter.model_arch]
    model = converter(
        folder, gguf.LlamaFileType.ALL_F32, to, fuse_qkv=fuses, fuse_gate_up_exps=fuses and can_fuse_experts
    )
    writer = getattr(model, "impl", model)  # Mistral 3's only chooses among others.
    writer.set_vocab = writer._set_vocab_none
    with contextlib.redirect_stderr(io.StringIO()):  # Its progress bar.
        model.write()


def check_converted(tiny: Tiny, command: Command, scratch: Path) -> str:
    folder = scratch / "model"
    tokens = oracle.make_tiny(tiny, folder)
    want = oracle.expected_logits(folder, tokens)
    reports = []
    for form in ("plain", "fused"):
        file = scratch / f"{form}.gguf"
        convert(folder, file, form == "fused")
        reports.append(f"{form} {oracle.compare_logits(command, file, tokens, want, '--context', str(oracle.CONTEXT))}")
        if tiny.predicts:
            command.run("plan", file, "--draft", "mtp")
    return ", ".join(reports)


def check_folder(name: str, command: Command, scratch: Path) -> str:
    source = Path(os.environ.get("TGRAPH_CONFORMANCE_DIR", "absent"), "folders", name)
    if not source.exists():
        raise oracle.Skipped("TGRAPH_CONFORMANCE_DIR is not set")
    folder = shutil.copytree(source, scratch / "model", copy_function=shutil.copyfile)
    folder.chmod(0o700)
    convert(folder, scratch / "model.gguf", False)
    expected = json.loads((folder / "expected.json").read_text())
    results = []
    for model in (scratch / "model.gguf", source):
        tokens = ",".join(map(str, expected["tokens"][0]))
        command.run(expected["kind"], model, "--tokens", tokens, "--out", scratch / "result.f32")
        values = oracle.np.fromfile(scratch / "result.f32", "<f4")
        # GGUF has no key for scaling an embedding to length 1.
        results.append(values / oracle.np.linalg.norm(values) if expected["kind"] == "embed" else values)
    return oracle.compare_values(*results)


if __name__ == "__main__":
    tree = llama_cpp.source_tree()
    if tree is None:
        print("skipped: llama.cpp's source cannot be fetched")
        sys.exit(oracle.SKIPPED)
    sys.path[:0] = [str(tree), str(tree / "gguf-py")]
    logging.disable(logging.WARNING)
    checks = {name: functools.partial(check_converted, tiny) for name, tiny in MODELS.items()}
    checks |= {name: functools.partial(check_folder, name) for name in FOLDERS.split()}
    sys.exit(oracle.main(__doc__, checks))
