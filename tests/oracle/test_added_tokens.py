"""Compares with transformers what becomes of the tokens that a folder lists beside its tokenizer.json.

usage: test_added_tokens.py TGRAPH [unittest arguments]
"""

import importlib.util
import json
import subprocess
import sys
import unittest

from tokenizer_comparison import Comparison, main, train_byte_level

# isort: split
from tokenizers import normalizers, pre_tokenizers


def described(content, **flags):
    return (
        dict.fromkeys(("lstrip", "rstrip", "normalized", "single_word", "special"), False)
        | {"content": content}
        | flags
    )


@unittest.skipUnless(importlib.util.find_spec("transformers"), "transformers is not installed")
class AddedTokens(Comparison):
    texts = (
        "<a> x <b> <c>y  <think> </think> <A><B> <|endoftext|> <d><e> <f>",
        "word words sword _word word_ éword (word) WORD letters for",
    )

    def setUp(self):
        super().setUp()
        tokenizer = train_byte_level(pre_tokenizers.ByteLevel(add_prefix_space=False), normalizers.Lowercase())
        tokenizer.save(str(self.folder / "tokenizer.json"))
        self.free = tokenizer.get_vocab_size()
        self.think = tokenizer.token_to_id("<think>")

    def check(self, config, **other_files):
        from transformers import PreTrainedTokenizerFast

        for name, content in (other_files | {"tokenizer_config": config}).items():
            (self.folder / f"{name}.json").write_text(json.dumps(content))
        oracle = PreTrainedTokenizerFast.from_pretrained(self.folder, split_special_tokens=True)
        self.compare(self.folder, lambda text: oracle.encode(text, add_special_tokens=False))

    def check_decoder(self, *tokens, first=None, **other_files):
        decoder = dict(enumerate(tokens, first or self.free))
        self.check({"added_tokens_decoder": decoder}, **other_files)

    def test_new_tokens_and_their_flags(self):
        self.check_decoder(
            described("<a>", normalized=True),
            described("<b>", lstrip=True, rstrip=True),
            described("<c>", special=True),
            described("word", single_word=True),
            {"content": "<D>"},
        )

    def test_other_flags_for_a_token_of_tokenizer_json(self):
        self.check_decoder(described("<think>", lstrip=True), described("</think>", special=True), first=self.think)

    def test_ids_that_leave_a_gap_or_are_taken(self):
        self.check_decoder(described("<b>"), described("for"), described("<a>"), first=self.free + 7)
        self.check_decoder(described("<b>"), described("<a>"), first=5)

    def test_older_files_give_way_to_the_decoder(self):
        self.check_decoder(described("<a>"), added_tokens={"<b>": self.free + 1})

    def test_added_tokens_json(self):
        listed = {"<think>": self.think, "<c>": self.free, "<b>": self.free + 1, "<a>": self.free + 2}
        self.check({}, added_tokens=listed)
        self.check({"additional_special_tokens": ["<c>"]}, special_tokens_map={"pad_token": described("<b>")})

    def test_special_tokens_that_are_only_named(self):
        config = {"pad_token": "<f>", "eos_token": "<e>", "image_token": "<d>", "extra_special_tokens": ["<c>"]}
        self.check(config | {"added_tokens_decoder": {self.free: described("<a>")}})

    def test_text_never_merges_into_a_token_that_is_named_special(self):
        """transformers lets the merges reach it, and a user could then forge it."""

        def tokenize():
            words = [sys.argv[1], "tokenize", self.folder, "-p", "for"]
            return json.loads(b"[" + subprocess.run(words, capture_output=True, check=True).stdout + b"]")

        (whole,) = tokenize()
        (self.folder / "tokenizer_config.json").write_text(json.dumps({"extra_special_tokens": ["for"]}))
        self.assertNotIn(whole, tokenize())


if __name__ == "__main__":
    main()
