"""What a published template writes for a call, tgraph reads as that call."""

import json
import os
import unittest

import llama_cpp
from chat_oracle import byte_tokenizer, main, ours, theirs

FAMILIES = {
    "Qwen-Qwen2.5-7B-Instruct": "hermes",
    "Qwen-Qwen3-0.6B": "hermes",
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": "hermes",
    "Qwen3-Coder": "qwen3-coder",
    "Qwen3.5-4B": "qwen3-coder",
    "meta-llama-Llama-3.1-8B-Instruct": "llama3",
    "meta-llama-Llama-3.3-70B-Instruct": "llama3",
    "mistralai-Mistral-Nemo-Instruct-2407": "mistral-nemo",
    "Mistral-Small-3.2-24B-Instruct-2506": "mistral-3.2",
    "mistralai-Ministral-3-14B-Reasoning-2512": "mistral",
    "openai-gpt-oss-120b": "harmony",
    "google-gemma-4-31B-it": "gemma4",
    "deepseek-ai-DeepSeek-V3.1": "deepseek-v3.1",
    "llama-cpp-deepseek-r1": "deepseek-r1",
    "deepseek-ai-DeepSeek-V3.2": "deepseek-v3.2",
    "deepseek-ai-DeepSeek-V4": "deepseek-v4",
    "GLM-4.6": "glm",
    "GLM-4.7-Flash": "glm",
    "LFM2.5-8B-A1B": "lfm2",
}
TYPES = {"city": "string", "code": "string", "days": "integer", "hours": "array", "short": "boolean"}
ARGUMENTS = {"city": "Tromsø, Norway", "code": "007", "days": 3, "hours": [1.5, 2], "short": True}
SCHEMA = {"type": "object", "properties": {key: {"type": kind, "description": key} for key, kind in TYPES.items()}}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Gets it.", "parameters": SCHEMA}}]
CALL = {"id": "call00001", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}
QUESTION = {"role": "user", "content": "Is it cold?"}


class ToolCalls(unittest.TestCase):
    def test_a_rendered_call_is_read_back(self):
        tree = llama_cpp.source_tree()
        if tree is None:
            self.skipTest("llama.cpp's source cannot be downloaded")
        tokenizer = byte_tokenizer()
        for name, family in FAMILIES.items():
            with self.subTest(name):
                source = (tree / "models/templates" / f"{name}.jinja").read_text()
                source = source.replace("'function') | tojson", "'function') | list | tojson")  # As Jinja2 needs.
                request = {"template": source, "tools": TOOLS, "messages": [QUESTION]}
                called = [QUESTION, {"role": "assistant", "content": "", "tool_calls": [CALL]}]
                transcript = theirs(tokenizer, request | {"messages": called, "add_generation_prompt": False})
                shared = os.path.commonprefix([transcript, theirs(tokenizer, request)])
                answer = transcript[len(shared.removesuffix("<").removesuffix("<t").removesuffix("<|")) :]
                (read,) = ours(tokenizer, [request | {"answer": answer}])
                self.assertEqual(read["family"], family)
                calls = [(call["name"], json.loads(call["arguments"])) for call in read["calls"]]
                self.assertEqual(calls, [("weather", ARGUMENTS)], answer)


if __name__ == "__main__":
    main()
