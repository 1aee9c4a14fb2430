"""Writes docs/reference.md from the public headers: their declarations and doc comments, without the bodies.

It relies on their being clang-formatted.  usage: python3 tools/write_reference.py
"""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "reference.md"
TOPICS = {
    "Opening and loading": "io/open.hpp io/gguf.hpp models/stock.hpp plan/options.hpp plan/report.hpp base/error.hpp"
    " base/host_resources.hpp hub/hub.hpp",
    "Running": "runtime/model.hpp io/sequence_file.hpp sampling/sampling_options.hpp sampling/sampler.hpp",
    "Requests": "runtime/request.hpp runtime/token_engine.hpp text/engine.hpp runtime/token_generator.hpp",
    "Text and chat": "text/tokenizer.hpp text/text_decoder.hpp text/generator.hpp text/chat_format.hpp"
    " text/conversation.hpp text/model_sampling.hpp text/embedder.hpp",
    "Tool calls and grammars": "text/reply_syntax.hpp text/reply_parser.hpp grammar/grammar.hpp",
    "Your own architectures": "runtime/load.hpp runtime/load.cuh models/loading/compile.hpp models/loading/compile.cuh"
    " models/loading/catalog.hpp command.hpp io/folder_format.hpp io/folder_config.hpp formats/checkpoint.hpp"
    " formats/settings.hpp models/decoder.hpp ops/own_kernel.hpp",
    "WebGPU": "runtime/load_webgpu.hpp models/loading/compile_webgpu.hpp",
    "Several devices": "split/load.hpp split/load.cuh graph/split_policy.hpp backend/communicator.hpp",
}
INTRODUCTION = """# Reference

The public declarations, written from the headers by `tools/write_reference.py`. [api.md](api.md) explains them, and
[ops.md](ops.md) lists the ops.
"""

HIDDEN = [
    r"^namespace (\w+::)*detail \{\n[^\n]*;\n\}\n",
    r"^namespace ((\w+::)*detail) \{$.*?^\}  // namespace \1\n",
    r"^struct detail::.*?^\};\n",
    r"^ private:\n.*?(?=^\};|^ public:)",
    r"^#(ifdef|ifndef) .*?^#endif\n",
    r"^ *(#|//(?!/)|class \w+;|struct \w+;)[^\n]*\n",
    r"  // (?!namespace)[^\n]*",
    r"TGRAPH_(COMPILED_ONCE|HOST_DEVICE) |inline (?!constexpr)",
]
# The start of a function's body, with any initialisers before it.
BODY = re.compile(r"(?<=\))((?: const| noexcept| override)*)(?:\s+: [^;]*?[)}])? \{")


def end_of_braces(text: str, start: int) -> int:
    depth = 1
    for brace in re.finditer(r'"(?:\\.|[^"\\\n])*"|//.*|[{}]', text[start:]):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return start + brace.end()
    raise ValueError("a body does not end")


def declarations(text: str) -> str:
    for pattern in HIDDEN:
        text = re.sub(pattern, "", text, flags=re.MULTILINE | re.DOTALL)
    kept = ""
    while body := BODY.search(text):
        kept += text[: body.start()] + body[1] + ";"
        text = text[end_of_braces(text, body.end()) :].removeprefix(";")
    return re.sub(r"\n\n+(?=\n|\};)", "\n", kept + text).strip()


def page() -> str:
    parts = [INTRODUCTION]
    for topic, headers in TOPICS.items():
        parts.append(f"## {topic}\n")
        for header in headers.split():
            text = (ROOT / "include" / "tgraph" / header).read_text()
            parts.append(f"### `tgraph/{header}`\n\n```c++\n{declarations(text)}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
