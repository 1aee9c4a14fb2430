"""Renders a request with transformers and with tgraph. A request holds the arguments of `apply_chat_template`."""

import json
import os
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

SKIPPED = 77

try:
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast
except ImportError as missing:
    print(f"skipped: {missing}")
    sys.exit(SKIPPED)

RENDERER = Path(sys.argv[1]).with_name("render_chat")

# Templates write the date. In this time zone it is about noon, so both sides see the same one.
os.environ["TZ"] = f"ZONE{time.gmtime().tm_hour - 12}"
time.tzset()


def byte_tokenizer(specials=()):
    """One token for each byte, but for a few merges that cross from markup into messages. It adds a start token."""
    merges = [("Ċ", "H"), (".", "Ċ"), ("Ġ", '"'), ('"', "O")]
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet()) + [left + right for left, right in merges]
    core = Tokenizer(models.BPE({piece: at for at, piece in enumerate(pieces)}, merges))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["<s>", "</s>", *specials])
    core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", len(pieces))])
    return PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>")


def theirs(tokenizer, request, tokenize=False):
    """The prompt, or None if transformers refuses."""
    last = request["messages"][-1]
    asks = request.get("add_generation_prompt", True)
    is_begun = asks and last["role"] == "assistant" and "tool_calls" not in last
    try:
        return tokenizer.apply_chat_template(
            request["messages"],
            chat_template=request["template"],
            tools=request.get("tools"),
            add_generation_prompt=asks and not is_begun,
            continue_final_message=is_begun,
            tokenize=tokenize,
            return_dict=False,
            **request.get("arguments", {}),
        )
    except Exception:
        return None


def as_line(request):
    request = json.loads(json.dumps(request))
    request["tools"] = [json.dumps(tool) for tool in request.get("tools", [])]
    request["arguments"] = json.dumps(request.get("arguments", {}))
    for message in request["messages"]:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
    return json.dumps(request) + "\n"


def ours(tokenizer, requests):
    """For each request, its prompt's "text" and "tokens", or an "error"."""
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        lines = "".join(map(as_line, requests))
        done = subprocess.run([RENDERER, folder], input=lines, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def main():
    outcome = unittest.main(argv=[sys.argv[0], *sys.argv[2:]], exit=False).result
    sys.exit(1 if not outcome.wasSuccessful() else SKIPPED if outcome.skipped else 0)
