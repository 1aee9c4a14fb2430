"""Compares `tgraph tokenize` with the tokenizers and sentencepiece packages.

usage: test_tokenizers.py TGRAPH [unittest arguments]

It trains a small tokenizer in each family's style, and saves it both as tokenizer.json and as GGUF.
TGRAPH_TEST_MODEL names the folder of a real model.
"""

import functools
import io
import json
import os
import unittest
from pathlib import Path

from tokenizer_comparison import ADDED, CORPUS, TEXTS, VOCABULARY, Comparison, main, train_byte_level, write_gguf

# isort: split
import gguf
import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SIGNS, SPACES = r" ?[^\s\p{L}\p{N}]+", r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}{1,3}", SIGNS + r"[\r\n]*", SPACES]
QWEN2 = [CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}", SIGNS + r"[\r\n]*", SPACES]
QWEN35 = [CONTRACTIONS, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", SPACES]
TEKKEN = [f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*", r"\p{N}", SIGNS + r"[\r\n/]*", SPACES]
GPT4O = [*(f"{word}{CONTRACTIONS}?" for word in TEKKEN[:2]), r"\p{N}{1,3}", *TEKKEN[3:]]

BIG, SMALL = (letters[:-1] + r"&&[^\p{Han}]]" for letters in (UPPER, LOWER))
KIMI = [r"[\p{Han}]+", f"{LEAD}{BIG}*{SMALL}+{CONTRACTIONS}?", f"{LEAD}{BIG}+{SMALL}*{CONTRACTIONS}?", *LLAMA3[2:]]


def split_by(alternatives):
    split = pre_tokenizers.Split(Regex("|".join(alternatives)), "isolated")
    return pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


def train_sentencepiece(**settings):
    model = io.BytesIO()
    usual = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        vocab_size=VOCABULARY,
        hard_vocab_limit=False,
        character_coverage=0.99,
        split_digits=True,
        allow_whitespace_only_pieces=True,
        remove_extra_whitespaces=False,
        minloglevel=2,
        **usual | settings,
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


def write_pieces(folder, model, processor, added, add_rest):
    def type_of(each):
        for has_type, kind in (
            (processor.is_unknown, gguf.TokenType.UNKNOWN),
            (processor.is_control, gguf.TokenType.CONTROL),
            (processor.is_byte, gguf.TokenType.BYTE),
        ):
            if has_type(each):
                return kind
        return gguf.TokenType.USER_DEFINED if processor.id_to_piece(each) in added else gguf.TokenType.NORMAL

    def add_scores(writer):
        writer.add_token_scores([processor.get_score(each) for each in ids])
        add_rest(writer)

    ids = range(len(processor))
    tokens, types = [processor.id_to_piece(each) for each in ids], [type_of(each) for each in ids]
    return write_gguf(folder / "pieces.gguf", model, tokens, types, add_scores)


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

    def test_kimi(self):
        self.check("kimi-k2", split_by(KIMI))

    def test_steps_after_the_bytes(self):
        steps = [pre_tokenizers.Punctuation("contiguous"), pre_tokenizers.ByteLevel(add_prefix_space=False)]
        self.check_json(train_byte_level(pre_tokenizers.Sequence([*steps, pre_tokenizers.Digits()])))

    def test_patterns_that_pcre2_would_read_otherwise(self):
        self.texts = ["".join(TEXTS)]
        for pattern in (
            r" ?[^(\s|[.,!?…。，、])]+",
            r"\p{N}{2}+|(a|\p{Lu}){,2}+",
            r"(?=(\d{3})+(?!\d))|\u00e7|x*",
            r"\p{Hiragana}+|\p{Han}+",
            r"\h+|\W+",
            r"\s+$|.\b|a\B",
        ):
            self.case = pattern
            self.check_json(train_byte_level(split_by([pattern])))

    def test_normalizers(self):
        self.texts = ["".join(TEXTS), " \t a \n"]
        plain = ("NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "Strip", "BertNormalizer")
        others = [
            normalizers.Replace(Regex(" {2,}"), "▁"),
            normalizers.Replace("aa", ""),
            normalizers.Strip(left=False),
        ]
        tokenizer = train_byte_level(pre_tokenizers.ByteLevel(add_prefix_space=False))
        for tokenizer.normalizer in [*(getattr(normalizers, name)() for name in plain), *others]:
            self.case = str(tokenizer.normalizer)
            self.check_json(tokenizer)

    def test_a_space_before_the_text(self):
        self.check_json(train_byte_level(pre_tokenizers.ByteLevel(add_prefix_space=True)))


class SentencePiece(Comparison):
    MARK_SPACES = normalizers.Replace(" ", "▁")
    OPEN_AND_MARK = normalizers.Sequence([normalizers.Prepend("▁"), MARK_SPACES])

    def check_gguf(self, processor, opens_with_space=True, added=()):
        path = write_pieces(self.folder, "llama", processor, added, lambda w: w.add_add_space_prefix(opens_with_space))
        self.compare(path, processor.encode)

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

    def test_gemma4(self):
        processor = train_sentencepiece(add_dummy_prefix=False)
        tokenizer = as_tokenizer(processor, self.MARK_SPACES, pre_tokenizers.Split(" ", "merged_with_previous"))
        merges = [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
        path = write_pieces(self.folder, "gemma4", processor, (), lambda writer: writer.add_token_merges(merges))
        self.compare_with_tokenizers(path, tokenizer)


class Unigram(Comparison):
    def check(self, pre_tokenizer, byte_fallback=False):
        """Returns the two oracles."""
        settings = {"model_type": "unigram", "byte_fallback": byte_fallback, "normalization_rule_name": "nmt_nfkc"}
        processor = train_sentencepiece(**settings)
        self.character_map = sentencepiece_model_pb2.ModelProto.FromString(
            processor.serialized_model_proto()
        ).normalizer_spec.precompiled_charsmap

        def build(hidden):
            pieces = [(processor.id_to_piece(each), processor.get_score(each)) for each in range(len(processor))]
            tokenizer = Tokenizer(
                models.Unigram([*((hidden + piece, 0) for piece, _ in pieces[:3]), *pieces[3:]], 0, byte_fallback)
            )
            tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Precompiled(self.character_map), pre_tokenizer
            return tokenizer

        saved = build("")
        saved.add_special_tokens(["<unk>", "<s>", "</s>"])
        saved.save(str(self.folder / "tokenizer.json"))
        oracle = build("\U0010ffff")  # Its model would find the special tokens in a user's text.
        self.compare_with_tokenizers(self.folder, oracle)
        return processor, oracle

    def test_t5_and_xlm_roberta(self):
        def add_rest(writer):
            writer.add_add_space_prefix(True)
            writer.add_remove_extra_whitespaces(True)
            writer.add_precompiled_charsmap(self.character_map)

        processor, oracle = self.check(
            pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
        )
        self.compare_with_tokenizers(write_pieces(self.folder, "t5", processor, (), add_rest), oracle)

    def test_bytes_for_unknown_characters(self):
        self.check(pre_tokenizers.Metaspace(prepend_scheme="first", split=False), byte_fallback=True)

    def test_only_the_first_word_opens_with_a_space(self):
        self.check(
            pre_tokenizers.Sequence([pre_tokenizers.Whitespace(), pre_tokenizers.Metaspace(prepend_scheme="first")])
        )


class WordPiece(Comparison):
    SPECIAL = ("[UNK]", "[CLS]", "[SEP]")

    def check(self, lowercase):
        tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(vocab_size=VOCABULARY, special_tokens=[*self.SPECIAL], show_progress=False)
        tokenizer.train_from_iterator([line.replace("▁", "") for line in CORPUS], trainer)  # GGUF takes it for a mark.
        tokenizer.add_tokens(ADDED)
        self.check_json(tokenizer)

        def add_rest(writer):
            writer.add_bool("tokenizer.ggml.normalizer.lowercase", lowercase)

        words = [tokenizer.id_to_token(each) for each in range(len(self.SPECIAL), tokenizer.get_vocab_size())]
        tokens = [*self.SPECIAL, *(word[2:] if word.startswith("##") else "▁" + word for word in words)]
        types = [gguf.TokenType.CONTROL] * len(self.SPECIAL)
        types += [gguf.TokenType.USER_DEFINED if word in ADDED else gguf.TokenType.NORMAL for word in words]
        self.compare_with_tokenizers(write_gguf(self.folder / "bert.gguf", "bert", tokens, types, add_rest), tokenizer)

    def test_uncased(self):
        self.check(lowercase=True)

    def test_cased(self):
        self.check(lowercase=False)


@unittest.skipUnless(Path(os.environ.get("TGRAPH_TEST_MODEL", ""), "tokenizer.json").exists(), "no TGRAPH_TEST_MODEL")
class RealModel(Comparison):
    def setUp(self):
        super().setUp()
        self.model = Path(os.environ["TGRAPH_TEST_MODEL"])
        self.tokenizer = Tokenizer.from_file(str(self.model / "tokenizer.json"))

    def test_folder(self):
        self.compare_with_tokenizers(self.model, self.tokenizer)

    def test_as_gguf(self):
        if "SmolLM" not in str(self.model):
            self.skipTest("GGUF's name for this model's pre-tokenizer is not known here")
        self.check_byte_level_gguf(self.tokenizer, "smollm")


if __name__ == "__main__":
    main()
