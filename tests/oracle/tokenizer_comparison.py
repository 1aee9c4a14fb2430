"""What the tests of tokenizers share. Each is a script whose first argument is the path of the tgraph command.

They exit with 77 if nothing failed but a check could not run.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import unicodedata
import unittest
from pathlib import Path

SKIPPED = 77

try:
    import gguf
    from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, trainers
except ImportError as missing:
    print(f"skipped: {missing}")
    sys.exit(SKIPPED)

SAMPLES = [
    "",
    " ",
    "Hello, world! It's 3.14159 o'clock; I'LL pay $1,234,567.89, and they'Ve not.",
    "  two before, three after   ",
    "\nopens with a newline",
    "tabs\t\tand\r\nline \n \n\n ends\r\r\n" + " " * 37 + "x" + "\n" * 9,
    "no\u00a0break\u2003em\u3000wide\u180emongolian\u200bzero\u2028line\x85next \x0b\x0c\x1c\x1f end",
    "Größe, façade, İstanbul, ſ'ſ, Ελληνικά, Привет, мир! ǅungla",
    "日本語のテキストと中文混在、한국어도 있습니다。１２３ ½ Ⅷ ٣٤٥",
    "مرحبا بالعالم שָׁלוֹם नमस्ते दुनिया สวัสดีครับ Tiếng Việt",
    unicodedata.normalize("NFD", "café 한국어 Tiếng Việt") + " a\u0301\u0323 \u212b \u0958 \u0301\u0344",
    "🙂🙂 👩‍👩‍👧‍👦 🇯🇵 👍🏽 ❤️ 1️⃣ 𝔘𝔫𝔦 \U000f0000 \ufffd\ufeff",
    'def f(x):\n    if x >= 0x1F:  # camelCaseHTTPServer\n\t\treturn {"a": [1, 2]}\n\n\n',
    "template <class T> auto f(T&& x) -> decltype(*x++) { /* a/b */ }\n//\n/usr/bin/\n",
    "<|im_start|>user\n<s> </s><unk> <|endoftext|><|eot_id|> <|end|>\n<start_of_turn><0x41> [INST]",
    "added <think>tokens</think> stand <think> alone",
    "a ▁mark▁▁ and Ġ Ċ are letters too",
    "\x00\x01\x04\x7f controls",
    "a" * 3001,
    "=" * 700 + " " * 1500 + "1234567890" * 40,
]

# Whole blocks, to reach what nobody thought to write down.
BLOCKS = [(0x20, 0x7E), (0xA0, 0x24F), (0x300, 0x34E), (0x900, 0x97F), (0x1100, 0x11FF), (0x1E00, 0x1FFF)]
BLOCKS += [(0x2000, 0x206F), (0x3041, 0x30FF), (0xAC00, 0xACFF), (0x1F600, 0x1F64F)]


def shuffled_text(seed):
    """Cuttings of the samples, between random characters."""
    chance = random.Random(seed)
    source = "".join(SAMPLES[:-2])
    parts = []
    for _ in range(1500):
        start = chance.randrange(len(source))
        parts.append(source[start : start + chance.randint(1, 12)])
        parts += [chr(chance.randint(*chance.choice(BLOCKS))) for _ in range(chance.randrange(3))]
    return "".join(parts)


TEXTS = [*SAMPLES, shuffled_text(1), shuffled_text(2)]
CORPUS = [*SAMPLES[:14], *Path(__file__).read_text(encoding="utf-8").splitlines(keepends=True)]
VOCABULARY = 1500
ADDED = ["<think>", "</think>"]


def train_byte_level(pre_tokenizer, normalizer=None, whole_words=False):
    tokenizer = Tokenizer(models.BPE(ignore_merges=whole_words))
    tokenizer.normalizer = normalizer
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    # Merges that cross words make a wrong split show in the ids.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY, initial_alphabet=alphabet, max_token_length=6, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)

    # A word that no merge reaches, which only some families take whole.
    document = json.loads(tokenizer.to_str())
    document["model"]["vocab"]["Ġletters"] = len(document["model"]["vocab"])
    tokenizer = Tokenizer.from_str(json.dumps(document))
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|eot_id|>"])
    tokenizer.add_tokens([AddedToken(spelling, normalized=False) for spelling in ADDED])
    return tokenizer


def write_gguf(path, model, tokens, types, add_rest):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model(model)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    add_rest(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


class Comparison(unittest.TestCase):
    texts = TEXTS
    case = ""  # Names it in a failure.

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def compare(self, model, encode):
        for text in self.texts:
            with self.subTest(self.case, model=Path(model).name, text=text[:40]):
                words = [sys.argv[1], "tokenize", model, "-f", "-"]
                saved = text.replace("\n", "\r\n").encode("utf-8-sig")  # The command undoes just this.
                result = subprocess.run(words, input=saved, capture_output=True, check=False)
                self.assertEqual(result.returncode, 0, result.stderr)
                found, wanted = json.loads(b"[" + result.stdout + b"]"), encode(text)
                same = len(os.path.commonprefix([found, wanted]))
                self.assertEqual(found[same : same + 8], wanted[same : same + 8], f"from token {same}")

    def compare_with_tokenizers(self, model, tokenizer):
        tokenizer.encode_special_tokens = True  # Their spellings stay text.
        self.compare(model, lambda text: tokenizer.encode(text, add_special_tokens=False).ids)

    def check_json(self, tokenizer):
        folder = self.folder / "json"  # Away from the GGUF file, which would be read in its place.
        folder.mkdir(exist_ok=True)
        tokenizer.save(str(folder / "tokenizer.json"))
        self.compare_with_tokenizers(folder, tokenizer)

    def check_byte_level_gguf(self, tokenizer, name):
        tokens = [tokenizer.id_to_token(each) for each in range(tokenizer.get_vocab_size())]
        types = [gguf.TokenType.NORMAL] * len(tokens)
        for each, added in tokenizer.get_added_tokens_decoder().items():
            types[each] = gguf.TokenType.CONTROL if added.special else gguf.TokenType.USER_DEFINED
        merges = json.loads(tokenizer.to_str())["model"]["merges"]

        def add_rest(writer):
            writer.add_tokenizer_pre(name)
            writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])

        self.compare_with_tokenizers(write_gguf(self.folder / "bpe.gguf", "gpt2", tokens, types, add_rest), tokenizer)


def main():
    outcome = unittest.main(argv=[sys.argv[0], *sys.argv[2:]], exit=False).result
    sys.exit(1 if not outcome.wasSuccessful() else SKIPPED if outcome.skipped else 0)
