"""Writes a random llama GGUF file that loads in milliseconds.

Only the letters a to z have weights in the output matrix, so the likeliest tokens are always letters: an answer
of n tokens is n letters, and never ends early.
"""

import random
import string
import struct

WIDTH, HIDDEN, HEADS, KV_HEADS, LAYERS, TRAINED_LENGTH = 64, 128, 2, 1, 2, 8192
NORMAL, UNKNOWN, CONTROL, BYTE = 1, 2, 3, 6
TOKENS = [
    ("<unk>", UNKNOWN),
    *((piece, CONTROL) for piece in ("<s>", "</s>")),
    *((f"<0x{byte:02X}>", BYTE) for byte in range(256)),
    *((piece, CONTROL) for piece in ("<|im_start|>", "<|im_end|>")),
    *((piece, NORMAL) for piece in "▁" + string.ascii_lowercase),
]
PIECES = [piece for piece, _ in TOKENS]
START = PIECES.index("<s>")
CHATML = (
    "{% for message in messages %}"
    "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
SETTINGS = {
    "general.architecture": "llama",
    "llama.context_length": TRAINED_LENGTH,
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": HIDDEN,
    "llama.block_count": LAYERS,
    "llama.attention.head_count": HEADS,
    "llama.attention.head_count_kv": KV_HEADS,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
    "llama.rope.dimension_count": WIDTH // HEADS,
    "llama.rope.freq_base": 10000.0,
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": PIECES,
    "tokenizer.ggml.scores": [0.0] * len(TOKENS),
    "tokenizer.ggml.token_type": [kind for _, kind in TOKENS],
    "tokenizer.ggml.bos_token_id": START,
    "tokenizer.ggml.eos_token_id": PIECES.index("</s>"),
    "tokenizer.ggml.add_bos_token": True,
    "tokenizer.chat_template": CHATML,
}
NO_TOKENIZER = {key: None for key in SETTINGS if key.startswith("tokenizer.")}
TYPE_IDS = {int: 5, float: 6, bool: 7, str: 8, list: 9}
STRUCT_CODES = {int: "<i", float: "<f", bool: "<?"}


def encode(value):
    if isinstance(value, str):
        return struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        return struct.pack("<IQ", TYPE_IDS[type(value[0])], len(value)) + b"".join(map(encode, value))
    return struct.pack(STRUCT_CODES[type(value)], value)


def tensors():
    """Each tensor's name, extents and values."""
    generator = random.Random(1)

    def matrix(name, columns, rows):
        return name, (columns, rows), [generator.gauss(0, columns**-0.5) for _ in range(columns * rows)]

    def gain(name):
        return name, (WIDTH,), [1.0] * WIDTH

    yield matrix("token_embd", WIDTH, len(TOKENS))
    for layer in range(LAYERS):
        yield from (gain(f"blk.{layer}.{name}") for name in ("attn_norm", "ffn_norm"))
        yield from (matrix(f"blk.{layer}.{name}", WIDTH, WIDTH) for name in ("attn_q", "attn_output"))
        yield from (matrix(f"blk.{layer}.{name}", WIDTH, WIDTH // HEADS * KV_HEADS) for name in ("attn_k", "attn_v"))
        yield from (matrix(f"blk.{layer}.{name}", WIDTH, HIDDEN) for name in ("ffn_gate", "ffn_up"))
        yield matrix(f"blk.{layer}.ffn_down", HIDDEN, WIDTH)
    yield gain("output_norm")
    _, _, letters = matrix("output", WIDTH, 26)
    yield "output", (WIDTH, len(TOKENS)), [0.0] * (WIDTH * (len(TOKENS) - 26)) + letters


def write(path, changes=None, matrix_type=0):
    """Applies `changes` to the settings, where None removes one. The matrices claim the GGUF type `matrix_type`."""
    settings = {key: value for key, value in (SETTINGS | (changes or {})).items() if value is not None}
    return write_gguf(path, settings, [(name + ".weight", *rest) for name, *rest in tensors()], matrix_type)


def write_as(path, architecture, changes, found):
    """The model under another architecture's name, with a norm for each head."""
    size = WIDTH // HEADS
    blocks = {name.split(".")[1] for name in found if name.startswith("blk.")}
    found |= {f"blk.{block}.attn_{part}_norm": ((size,), [1.0] * size) for block in blocks for part in "qk"}
    settings = {key.replace("llama.", f"{architecture}."): value for key, value in SETTINGS.items()}
    settings |= {"general.architecture": architecture} | changes
    return write_gguf(path, settings, [(name + ".weight", *rest) for name, rest in found.items()])


def joining_matrix():
    generator = random.Random(2)
    return (2 * WIDTH, WIDTH), [generator.gauss(0, 0.1) for _ in range(2 * WIDTH * WIDTH)]


def write_dflash(path):
    found = {name: rest for name, *rest in tensors() if name not in ("token_embd", "output")}
    found |= {"fc": joining_matrix(), "enc.output_norm": found["output_norm"]}
    changes = {"dflash.block_size": 4, "dflash.target_layers": [1, 2], "tokenizer.ggml.mask_token_id": 0}
    return write_as(path, "dflash", changes, found)


def write_with_head(path):
    """A GLM whose last layer is a prediction head. That has the halves of its feed-forward as experts too."""
    found = {name.replace("ffn_norm", "post_attention_norm"): rest for name, *rest in tensors()}
    block = f"blk.{LAYERS - 1}"
    for part in ("gate", "up", "down"):
        _, values = found[f"{block}.ffn_{part}_shexp"] = found.pop(f"{block}.ffn_{part}")
        extents = (HIDDEN // 2, WIDTH, 2) if part == "down" else (WIDTH, HIDDEN // 2, 2)
        found[f"{block}.ffn_{part}_exps"] = extents, values
    found[f"{block}.ffn_gate_inp"] = (WIDTH, 2), joining_matrix()[1][: 2 * WIDTH]
    found[f"{block}.nextn.eh_proj"] = joining_matrix()
    found |= {f"{block}.nextn.{name}norm": found["output_norm"] for name in "eh"}
    changes = {"nextn_predict_layers": 1, "expert_count": 2, "expert_used_count": 2}
    return write_as(path, "glm4moe", {f"glm4moe.{key}": value for key, value in changes.items()}, found)


def write_adapter(path, seed=1):
    """A LoRA adapter of rank 8 for the first layer's output."""
    generator = random.Random(seed)
    halves = [
        (f"blk.0.attn_output.weight.lora_{half}", extents, [generator.gauss(0, 1) for _ in range(8 * WIDTH)])
        for half, extents in (("a", (WIDTH, 8)), ("b", (8, WIDTH)))
    ]
    settings = {"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"}
    return write_gguf(path, settings | {"adapter.lora.alpha": 4.0}, halves)


def write_gguf(path, settings, found, matrix_type=0):
    head = b"GGUF" + struct.pack("<IQQ", 3, len(found), len(settings))
    for key, value in settings.items():
        head += encode(key) + struct.pack("<I", TYPE_IDS[type(value)]) + encode(value)
    data = b""
    for name, extents, values in found:
        kind = matrix_type if len(extents) == 2 else 0
        head += encode(name) + struct.pack(f"<I{len(extents)}QIQ", len(extents), *extents, kind, len(data))
        data += struct.pack(f"<{len(values)}f", *values)
    path.write_bytes(head + bytes(-len(head) % 32) + data)
    return path
