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
    "bert-mean xlm-roberta-first deepseek4 qwen4exp"
)


def stack_experts(model, layer: int, projection: str, key) -> list[str]:
    """DeepSeek-4's converter expects experts in MXFP4, which the tiny folder does not have."""
    import conversion

    names = [f"layers.{layer}.ffn.experts.{n}.{projection}.weight" for n in range(model.hparams["n_routed_experts"])]
    stack = [conversion.base.LazyTorchTensor.to_eager(model.model_tensors[name]()).float().numpy() for name in names]
    model.gguf_writer.add_tensor(model.format_tensor_name(key, layer), oracle.np.stack(stack))
    return names


def convert(folder: Path, to: Path, fuses: bool = False, target: Path | None = None, mask: int = 0) -> None:
    """As convert_hf_to_gguf.py does, but without a tokenizer. With a `target`, it converts the folder's drafter."""
    import conversion
    import gguf

    # Gemma's converter counts the tokens.
    vocabulary = {"model": {"vocab": list(range(SIZES["vocab_size"]))}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(vocabulary))
    settings = conversion.ModelBase.load_hparams(folder, False)
    name = conversion.get_model_architecture(settings, conversion.ModelType.TEXT)
    is_deepseek4 = name == "DeepseekV4ForCausalLM"
    converter = conversion.get_model_class("DeepseekV4DSparkModel" if is_deepseek4 and target else name)
    converter.no_mtp = name == "Qwen4ExpForCausalLM"  # Its folder has no head.
    fuses_experts = fuses and gguf.MODEL_TENSOR.FFN_GATE_UP_EXP in gguf.MODEL_TENSORS[converter.model_arch]
    model = converter(
        folder, gguf.LlamaFileType.ALL_F32, to, fuse_qkv=fuses, fuse_gate_up_exps=fuses_experts, target_model_dir=target
    )
    writer = getattr(model, "impl", model)  # Mistral 3's only chooses among others.

    def set_vocab() -> None:
        writer._set_vocab_none()
        if is_deepseek4:
            writer.gguf_writer.add_vocab_size(settings["vocab_size"])
        if target:
            writer.gguf_writer.add_mask_token_id(mask)

    writer.set_vocab = set_vocab
    if is_deepseek4:
        writer._write_mxfp4_expert_tensor = functools.partial(stack_experts, writer)
        writer._dsv4_bf16_tensors.clear()  # llama.cpp would round the activations that meet them.
        short = settings["compress_rates"]["heavily_compressed_attention"]  # The converter knows only the list.
        writer.hparams["compress_ratios"] = [
            short if each == 128 else each for each in writer.hparams["compress_ratios"]
        ]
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


def copy_folder(name: str, scratch: Path) -> Path:
    source = Path(os.environ.get("TGRAPH_CONFORMANCE_DIR", "absent"), "folders", name)
    if not source.exists():
        raise oracle.Skipped("TGRAPH_CONFORMANCE_DIR is not set")
    folder = shutil.copytree(source, scratch / name, copy_function=shutil.copyfile)
    folder.chmod(0o700)
    return folder


def check_folder(name: str, command: Command, scratch: Path) -> str:
    folder, source = copy_folder(name, scratch / "converted"), copy_folder(name, scratch)
    convert(folder, scratch / "model.gguf")
    expected = json.loads((folder / "expected.json").read_text())
    results = []
    for model in (scratch / "model.gguf", source):
        tokens = ",".join(map(str, expected["tokens"][0]))
        command.run(expected["kind"], model, "--tokens", tokens, "--out", scratch / "result.f32")
        values = oracle.np.fromfile(scratch / "result.f32", "<f4")
        # GGUF has no key for scaling an embedding to length 1.
        results.append(values / oracle.np.linalg.norm(values) if expected["kind"] == "embed" else values)
    return oracle.compare_values(*results)


def main(usage: str, checks: dict[str, oracle.Check]) -> None:
    tree = llama_cpp.source_tree()
    if tree is None:
        print("skipped: llama.cpp's source cannot be fetched")
        sys.exit(oracle.SKIPPED)
    sys.path[:0] = [str(tree), str(tree / "gguf-py")]
    logging.disable(logging.WARNING)
    sys.exit(oracle.main(usage, checks))


if __name__ == "__main__":
    tiny_checks = {name: functools.partial(check_converted, tiny) for name, tiny in MODELS.items()}
    main(__doc__, tiny_checks | {name: functools.partial(check_folder, name) for name in FOLDERS.split()})
