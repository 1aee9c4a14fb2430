"""Checks GGUF's tokenizers against llama.cpp: its vocabulary files, and what its source says that each name means.

usage: test_vocabularies.py TGRAPH [unittest arguments]
"""

import ast
import json
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

from llama_cpp import source_tree
from tokenizer_comparison import TEXTS, Comparison, main, train_byte_level, write_gguf

# isort: split
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

TREE = source_tree()
# These need code of their own, or in the case of "default" say only that the converter did not know the model.
REFUSED = {"afmoe", "default", "mmbert", "nemotron-3.5-embed", "soprano", "whitespace"}
# These are not lists of patterns over bytes. test_tokenizers.py has their kinds.
ELSEWHERE = {"kimi-k2", "gemma4", "granite-embed-multi-311m", "sarvam-moe", "domyn-small"}
COMPOSING = {"qwen2", "deepseek-r1-qwen", "qwen35"}
# llama.cpp's engine lacks the classes for cases, and makes do with ASCII's.
ORIGINALS = {
    r"((?=[\p{L}\p{M}])([^a-z]))": r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]",
    r"((?=[\p{L}\p{M}])([^A-Z]))": r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]",
    "(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])": "(?i:'s|'t|'re|'ve|'m|'ll|'d)",
    "'(?:[sSdDmMtT]|[lL][lL]|[vV][eE]|[rR][eE])": "'(?i:[sdmt]|ll|ve|re)",
}


def pre_tokenizers_of_llama_cpp():
    """Each name, its patterns, and whether it takes whole words."""
    source = (TREE / "src" / "llama-vocab.cpp").read_text(encoding="utf-8")
    source = re.sub(r"(?m)^\s*//.*|(?<=,)\s+// .*", "", source)
    patterns = {}
    for cases, listed in re.findall(r"(?s)((?:case LLAMA_VOCAB_PRE_TYPE_\w+:\s*)+)regex_exprs = \{(.*?)\};", source):
        for old, new in ORIGINALS.items():
            listed = listed.replace(old.replace("\\", "\\\\"), new.replace("\\", "\\\\"))
        patterns |= dict.fromkeys(re.findall(r"TYPE_(\w+)", cases), ast.literal_eval(f"[{listed}]"))
    choice = r'((?:tokenizer_pre == "[^"]+"[\s|]*)+)\) \{\s*pre_type = LLAMA_VOCAB_PRE_TYPE_(\w+);([^}]*)'
    for names, kind, flags in re.findall(choice, source):
        for name in re.findall('"(.*?)"', names):
            yield name, patterns.get(kind), "ignore_merges = true" in flags


@unittest.skipUnless(TREE, "llama.cpp's source cannot be downloaded")
class LlamaCpp(Comparison):
    texts = ("\n".join(TEXTS),)

    def test_vocabulary_files(self):
        program = Path(sys.argv[1]).with_name("test_text")
        environment = os.environ | {"TGRAPH_VOCABULARIES": str(TREE / "models")}
        self.assertEqual(subprocess.run([program, "[vocabularies]"], env=environment, check=False).returncode, 0)

    def test_each_name_splits_by_its_patterns(self):
        document = json.loads(train_byte_level(None).to_str())
        known = [each for each in pre_tokenizers_of_llama_cpp() if each[0] not in REFUSED | ELSEWHERE]
        self.assertGreater(len(known), 80)
        for name, patterns, document["model"]["ignore_merges"] in known:
            tokenizer = Tokenizer.from_str(json.dumps(document))
            splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
            to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
            tokenizer.normalizer = normalizers.NFC() if name in COMPOSING else None
            self.case = name
            self.check_byte_level_gguf(tokenizer, name)

    def test_the_other_names_are_refused(self):
        for name in REFUSED - {"default"}:
            path = write_gguf(self.folder / "other.gguf", "gpt2", ["a"], [1], lambda w, n=name: w.add_tokenizer_pre(n))
            result = subprocess.run(
                [sys.argv[1], "tokenize", path, "-p", "a"], capture_output=True, text=True, check=False
            )
            self.assertIn(f'"{name}" is not supported', result.stderr)


if __name__ == "__main__":
    main()
