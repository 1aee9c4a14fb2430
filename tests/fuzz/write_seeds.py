"""Writes each fuzzer's first inputs, and the model folder that they start from:  write_seeds.py FOLDER"""

import base64
import json
import math
import struct
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "cli"))
import tiny_model

CONFIG = {
    "model_type": "llama",
    "hidden_size": 8,
    "head_dim": 8,
    "intermediate_size": 4,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
}
SHAPES = {
    "embed_tokens": [4, 8],
    "norm": [8],
    **{f"layers.0.{name}_layernorm": [8] for name in ("input", "post_attention")},
    **{f"layers.0.self_attn.{name}_proj": [8, 8] for name in "qkvo"},
    **{f"layers.0.mlp.{name}_proj": [8, 4] if name == "down" else [4, 8] for name in ("gate", "up", "down")},
}
SCALED = {"factor": 4, "original_max_position_embeddings": 16}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 4, "norm_topk_prob": True}
DELTA_NET = {
    "layer_types": ["linear_attention"],
    "linear_conv_kernel_dim": 4,
    "shared_expert_intermediate_size": 4,
    **{f"linear_{kind}_head_dim": 16 for kind in ("key", "value")},
    **{f"linear_num_{kind}_heads": 1 for kind in ("key", "value")},
}
CONFIG_CHANGES = [
    {},
    {"rope_scaling": {"rope_type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4} | SCALED},
    {"model_type": "qwen2", "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e6} | SCALED},
    {
        "model_type": "phi3",
        "rope_scaling": {"type": "longrope", "long_factor": [2] * 4, "short_factor": [1] * 4} | SCALED,
    },
    {"model_type": "gemma3_text", "sliding_window": 8, "layer_types": ["sliding_attention"]},
    {"model_type": "qwen3_moe"} | EXPERTS,
    {"model_type": "qwen3_next"} | EXPERTS | DELTA_NET,
    {"model_type": "qwen3_5", "text_config": CONFIG | DELTA_NET | {"model_type": "qwen3_5_text"}},
]
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False}
SPLIT = {"type": "Split", "pattern": {"Regex": r"\p{L}+|\s+(?!\S)"}, "behavior": "Isolated"}
START = {
    "type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
    "special_tokens": {"<s>": {"ids": [3]}},
}
# A trie of three units that replaces "a" by "b".
CHARACTER_MAP = struct.pack("<4I", 12, (ord("a") ^ 1) << 10, 3 << 10 | 0x100 | ord("a"), 1 << 31) + b"b\0"
PIPELINES = [
    {"pre_tokenizer": BYTE_LEVEL, "post_processor": START},
    {"normalizer": {"type": "NFC"}, "pre_tokenizer": {"type": "Sequence", "pretokenizers": [SPLIT, BYTE_LEVEL]}},
    {"pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}},
    {"normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}},
    {"pre_tokenizer": SPLIT | {"pattern": {"Regex": r"[\p{L}&&[^\p{Han}]]{1,2}+|[^\s[\u0041]]|\w*"}}},
    {
        "normalizer": {"type": "BertNormalizer"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["<s>", 3], "sep": ["<s>", 3]},
        "model": {
            "vocab": {"a": 0, "##b": 1, "?": 2},
            "unk_token": "?",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 9,
        },
    },
    {
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(CHARACTER_MAP).decode()},
        "model": {"type": "Unigram", "unk_id": 2, "vocab": [["a", -1], ["ab", -1.5], ["?", 0]]},
    },
]
VOCABULARY = {
    "added_tokens": [
        {"id": 3 + i, "content": text, "special": True} for i, text in enumerate(("<s>", "<|im_start|>", "<|im_end|>"))
    ],
    "model": {"type": "BPE", "byte_fallback": True, "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
}
TOKENIZER_FILES = [
    {"bos_token": "<s>", "chat_template": tiny_model.CHATML},
    {"eos_token_id": [5]},
    {"additional_special_tokens": [{"content": "<t>", "single_word": True}]},
    {"<t>": 6},
]


def safetensors(shapes=SHAPES, packed=()):
    tensors = {f"model.{name}.weight": ("BF16", shape) for name, shape in shapes.items()} | dict(packed)
    header, data = {}, b""
    for name, (dtype, shape) in tensors.items():
        start = len(data)
        data += {"BF16": b"\x80\x3f", "I32": bytes(4), "F8_E4M3": b"\x38"}[dtype] * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def write(name, data):
    path = Path(sys.argv[1], name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def joined(*documents):
    return "\0".join(map(json.dumps, documents)).encode()


write("folder/config.json", joined(CONFIG))
write("folder/model.safetensors", safetensors())
write("safetensors/seed", safetensors())
GROUP = {"qzeros": ("I32", [1, 1]), "scales": ("BF16", [1, 8])}
WIDER = SHAPES | {f"layers.0.mlp.{name}_proj": [32, 8] for name in ("gate", "up")}
del WIDER["layers.0.mlp.down_proj"]
for method, parts in {
    "fp8": {"weight": ("F8_E4M3", [8, 32]), "weight_scale": ("BF16", [8, 1])},
    "awq": {"qweight": ("I32", [32, 1])} | GROUP,
    "gptq": {"qweight": ("I32", [4, 8]), "g_idx": ("I32", [32])} | GROUP,
}.items():
    settings = CONFIG | {"intermediate_size": 32, "quantization_config": {"quant_method": method, "bits": 4}}
    down = {f"model.layers.0.mlp.down_proj.{name}": tensor for name, tensor in parts.items()}
    write(f"quantised/{method}", joined(settings) + b"\0" + safetensors(WIDER, down))
ROWS, COLUMNS = SHAPES["layers.0.self_attn.q_proj"]
HALVES = {"layers.0.self_attn.q_proj.lora_A": [2, COLUMNS], "layers.0.self_attn.q_proj.lora_B": [ROWS, 2]}
write("adapter/peft", joined({"lora_alpha": 4, "alpha_pattern": {"q_proj": 2}}) + b"\0" + safetensors(HALVES))
write("sequence/seed", bytes(80))
for index, change in enumerate(CONFIG_CHANGES):
    write(f"config/seed{index}", joined(CONFIG | change))
for index, pipeline in enumerate(PIPELINES):
    write(f"tokenizer/seed{index}", joined(VOCABULARY | pipeline, *TOKENIZER_FILES))

CASES = (Path(__file__).parents[1] / "oracle/jinja_cases.txt").read_text().splitlines()
for index, source in enumerate([tiny_model.CHATML, *CASES]):
    write(f"jinja/seed{index}", source.encode())

tiny_model.WIDTH, tiny_model.HIDDEN, tiny_model.HEADS, tiny_model.LAYERS = 8, 4, 1, 1
tiny_model.TOKENS = [entry for entry in tiny_model.TOKENS if entry[1] != tiny_model.BYTE]
SMALL = {
    "llama.embedding_length": 8,
    "llama.block_count": 1,
    "llama.attention.head_count": 1,
    "llama.rope.dimension_count": 8,
    "tokenizer.ggml.tokens": [piece for piece, _ in tiny_model.TOKENS],
    "tokenizer.ggml.scores": [0.0] * len(tiny_model.TOKENS),
    "tokenizer.ggml.token_type": [kind for _, kind in tiny_model.TOKENS],
}
BPE = {
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "qwen2",
    "tokenizer.ggml.tokens": ["a", "b", "ab"],
    "tokenizer.ggml.merges": ["a b"],
}
UNIGRAM = {"tokenizer.ggml.model": "t5", "tokenizer.ggml.precompiled_charsmap": list(CHARACTER_MAP)}
WORD_PIECE = {"tokenizer.ggml.model": "bert", "tokenizer.ggml.unknown_token_id": 0}
for index, change in enumerate(({}, tiny_model.NO_TOKENIZER | BPE, UNIGRAM, WORD_PIECE)):
    tiny_model.write(write(f"gguf/seed{index}", b""), SMALL | change)
tiny_model.write_adapter(write("adapter/gguf", b""))

ARGUMENTS = '{"city": "Oslo\\n", "days": [3, null]}'
REPLIES = [
    f"<|channel|>analysis<|message|>a<|end|><|start|>assistant to=functions.f json<|message|>{ARGUMENTS}",
    '<|channel>thought a<channel|><|tool_call>call:f{city:<|"|>Oslo<|"|>}<tool_call|>',
    '<｜DSML｜tool_calls><｜DSML｜invoke name="f">'
    '<｜DSML｜parameter name="a" string="false">1</｜DSML｜parameter></｜DSML｜invoke>',
    f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "<think>a</think>b<|tool_call_start|>[f(city='O\\x41', days=(True,)), g()]<|tool_call_end|>",
    "<tool_call>f<arg_key>city</arg_key><arg_value>1</arg_value></tool_call>",
    "<tool_call>\n<function=f>\n<parameter=days>\n[3]\n</parameter>\n</function>\n</tool_call>",
    f'{{"name": "f", "arguments": {ARGUMENTS}}} <tool_call>{{"name": "f", "arguments": "{{}}"}}</tool_call>',
    f'[TOOL_CALLS]f[CALL_ID]1[ARGS]{ARGUMENTS}[TOOL_CALLS][{{"name": "f"}}]',
]
for index, reply in enumerate(REPLIES):
    for family in range(16):
        write(f"reply/seed{index}-{family}", bytes([family]) + reply.encode())

FUNCTION = {
    "name": "f",
    "parameters": {},
    "input_schema": {},
    "arguments": "{}",
    "call_id": "c",
    "id": "c",
    "input": {},
}
BLOCKS = [{"type": "text", "text": "a"}, {"type": "tool_use"} | FUNCTION, {"type": "tool_result", "tool_use_id": "c"}]
ITEMS = [
    {"type": kind, "role": "user", "content": "a"} | FUNCTION for kind in ("message", "reasoning", "function_call")
]
BODIES = [
    {"messages": [{"role": "assistant", "tool_calls": [{"function": FUNCTION}]}], "tools": [{"function": FUNCTION}]},
    {"messages": [{"role": "user", "content": BLOCKS}], "system": BLOCKS[:1], "tool_choice": {"type": "any"}},
    {"input": ITEMS, "tools": [{"type": "function"} | FUNCTION], "text": {"format": {"type": "json_object"}}},
    {"prompt": ["a", [3]], "echo": True, "logprobs": 1, "n": 2, "logit_bias": {"3": 1}, "seed": 1, "stop": "a"},
    {"input_prefix": "a", "input_suffix": "", "input_extra": [{"text": "a"}], "content": "a", "tokens": [3]},
]
for index, body in enumerate(BODIES):
    for streams in (False, True):
        write(f"request/seed{index}-{streams}", joined(body | {"stream": streams, "chat_template_kwargs": {"a": 1}}))

PATHS = ["config.json", "model.safetensors", "a/m-Q8_0-00001-of-00001.gguf"]
write("hub_listing/seed", joined([{"type": "file", "path": path, "oid": "a" * 40, "size": 1} for path in PATHS]))
