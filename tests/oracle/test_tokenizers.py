"""Compares `tgraph tokenize` with the tokenizers and sentencepiece packages.

usage: test_tokenizers.py TGRAPH [unittest arguments]

It trains a small tokenizer in each family's style, and saves it both as tokenizer.json and as GGUF.
TGRAPH_TEST_MODEL names the folder of a real model. Exits with 77 if nothing failed but a check could not run.
"""

import functools
import io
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
    import sentencepiece
    from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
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

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SIGNS, SPACES = r" ?[^\s\p{L}\p{N}]+", r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}{1,3}", SIGNS + r"[\r\n]*", SPACES]
QWEN2 = [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}", SIGNS + r"[\r\n]*", SPACES]
QWEN35 = [CONTRACTIONS, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", SPACES]
TEKKEN = [f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*", r"\p{N}", SIGNS + r"[\r\n/]*", SPACES]
GPT4O = [*(f"{word}{CONTRACTIONS}?" for word in TEKKEN[:2]), r"\p{N}{1,3}", *TEKKEN[3:]]


def split_by(alternatives):
    split = pre_tokenizers.Split(Regex("|".join(alternatives)), "isolated")
    return pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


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


def train_sentencepiece(**settings):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        model_type="bpe",
        vocab_size=VOCABULARY,
        byte_fallback=True,
        character_coverage=0.99,
        split_digits=True,
        allow_whitespace_only_pieces=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
        **settings,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def as_tokenizer(processor, normalizer, pre_tokenizer):
    """Lists every way to form each piece, the best piece first."""
    ids = {processor.id_to_piece(each): each for each in range(len(processor))}
    cuts = ((piece[:cut], piece[cut:]) for piece in ids for cut in range(1, len(piece)))
    merges = [(left, right) for left, right in cuts if left in ids and right in ids]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", ids["<s>"])])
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
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def compare(self, model, encode):
        for text in TEXTS:
            with self.subTest(model=Path(model).name, text=text[:40]):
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
        tokenizer.save(str(self.folder / "tokenizer.json"))
        self.compare_with_tokenizers(self.folder, tokenizer)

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


class ByteLevel(Comparison):
    def check(self, name, *pipeline, **settings):
        tokenizer = train_byte_level(*pipeline, **settings)
        self.check_json(tokenizer)
        self.check_byte_level_gguf(tokenizer, name)

    def test_gpt2(self):
        self.check("gpt-2", pre_tokenizers.ByteLevel(add_prefix_space=False))

    def test_smollm(self):
        steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
        self.check("smollm", pre_tokenizers.Sequence(steps))

    def test_llama3(self):
        self.check("llama-bpe", split_by(LLAMA3), whole_words=True)

    def test_qwen(self):
        self.check("qwen2", split_by(QWEN2), normalizers.NFC())

    def test_qwen35(self):
        self.check("qwen35", split_by(QWEN35), normalizers.NFC())

    def test_mistral_tekken(self):
        self.check("tekken", split_by(TEKKEN), whole_words=True)

    def test_gpt4o(self):
        self.check("gpt-4o", split_by(GPT4O))

    def test_a_space_before_the_text(self):
        self.check_json(train_byte_level(pre_tokenizers.ByteLevel(add_prefix_space=True)))


class SentencePiece(Comparison):
    MARK_SPACES = normalizers.Replace(" ", "▁")
    OPEN_AND_MARK = normalizers.Sequence([normalizers.Prepend("▁"), MARK_SPACES])

    def check_gguf(self, processor, opens_with_space=True, added=()):
        def type_of(each):
            for has_type, kind in (
                (processor.is_unknown, gguf.TokenType.UNKNOWN),
                (processor.is_control, gguf.TokenType.CONTROL),
                (processor.is_byte, gguf.TokenType.BYTE),
            ):
                if has_type(each):
                    return kind
            return gguf.TokenType.USER_DEFINED if processor.id_to_piece(each) in added else gguf.TokenType.NORMAL

        def add_rest(writer):
            writer.add_token_scores([processor.get_score(each) for each in ids])
            writer.add_add_space_prefix(opens_with_space)

        ids = range(len(processor))
        tokens, types = [processor.id_to_piece(each) for each in ids], [type_of(each) for each in ids]
        self.compare(write_gguf(self.folder / "pieces.gguf", "llama", tokens, types, add_rest), processor.encode)

    def test_llama2(self):
        processor = train_sentencepiece()
        self.check_gguf(processor)
        self.check_json(as_tokenizer(processor, self.OPEN_AND_MARK, None))

    def test_mistral(self):
        metaspace = functools.partial(pre_tokenizers.Metaspace, replacement="▁")
        for step in (metaspace(prepend_scheme="first", split=False), metaspace(prepend_scheme="always", split=True)):
            tokenizer = as_tokenizer(train_sentencepiece(), None, step)
            tokenizer.add_tokens([AddedToken(spelling, normalized=False) for spelling in ADDED])
            self.check_json(tokenizer)

    def test_phi3(self):
        processor = train_sentencepiece(user_defined_symbols=ADDED)
        self.check_gguf(processor, added=ADDED)
        tokenizer = as_tokenizer(train_sentencepiece(), self.OPEN_AND_MARK, None)
        tokenizer.add_special_tokens([AddedToken("<|end|>", rstrip=True)])
        tokenizer.add_tokens([AddedToken(ADDED[0], rstrip=True, normalized=False), AddedToken(ADDED[1])])
        self.check_json(tokenizer)

    def test_gemma3(self):
        runs = [*(letter * count for letter in "\n\t▁" for count in range(2, 9)), "\n", *ADDED]
        processor = train_sentencepiece(add_dummy_prefix=False, user_defined_symbols=runs)
        self.check_gguf(processor, opens_with_space=False, added=runs)
        tokenizer = as_tokenizer(processor, self.MARK_SPACES, pre_tokenizers.Split(" ", "merged_with_previous"))
        tokenizer.add_tokens([AddedToken(run, normalized=False) for run in runs])
        self.check_json(tokenizer)


@unittest.skipUnless(Path(os.environ.get("TGRAPH_TEST_MODEL", ""), "tokenizer.json").exists(), "no TGRAPH_TEST_MODEL")
class RealModel(Comparison):
    def setUp(self):
        super().setUp()
        self.model = Path(os.environ["TGRAPH_TEST_MODEL"])
        self.tokenizer = Tokenizer.from_file(str(self.model / "tokenizer.json"))

    def test_folder(self):
        self.compare_with_tokenizers(self.model, self.tokenizer)

    def test_as_gguf(self):
        if "SmolLM" not in self.model.name:
            self.skipTest("GGUF's name for this model's pre-tokenizer is not known here")
        self.check_byte_level_gguf(self.tokenizer, "smollm")


if __name__ == "__main__":
    outcome = unittest.main(argv=[sys.argv[0], *sys.argv[2:]], exit=False).result
    sys.exit(1 if not outcome.wasSuccessful() else SKIPPED if outcome.skipped else 0)
