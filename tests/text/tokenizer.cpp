#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <iterator>
#include <limits>
#include <random>

#include "vocabularies.hpp"

using namespace tgraph;
using namespace tgraph::testing;

TEST_CASE("pairs merge by rank, and from the left among equals") {
  CHECK(cut(tokenizer(byte_level({"b c", "a b"})), "abc") == strings{"a", "bc"});
  CHECK(cut(tokenizer(byte_level({"a b", "b c"})), "abc") == strings{"ab", "c"});
  CHECK(cut(tokenizer(byte_level({"a a"})), "aaaaa") == strings{"aa", "aa", "a"});
}

TEST_CASE("the pre-tokenizer decides where merging stops") {
  const strings merges{"1 2", "12 3", "123 4", "a Ġ", "Ġ b"};
  CHECK(cut(tokenizer(byte_level(merges, "gpt-2")), "1234a b") == strings{"1234", "a", " b"});
  CHECK(cut(tokenizer(byte_level(merges, "llama-bpe")), "1234") == strings{"123", "4"});
  CHECK(cut(tokenizer(byte_level(merges, "qwen2")), "123") == strings{"1", "2", "3"});
  CHECK(cut(tokenizer(byte_level(merges, "smollm")), "123") == strings{"1", "2", "3"});
}

TEST_CASE("Llama 3 takes a whole word that no merge reaches") {
  CHECK(cut(tokenizer(byte_level({}, "llama-bpe").add({"abc"})), "abc") == strings{"abc"});
  CHECK(cut(tokenizer(byte_level({}, "gpt-2").add({"abc"})), "abc") == strings{"a", "b", "c"});
}

TEST_CASE("Qwen composes characters first") {
  const tokenizer qwen(byte_level({}, "qwen2"));
  CHECK(qwen.decode(qwen.encode("e\u0301 \u1112\u1161\u11AB a\u0302\u0323 \u212B")) == "\u00E9 \uD55C \u1EAD \u00C5");
  CHECK(qwen.decode(qwen.encode("\uAC00\u11A7 e\xFF\u0301")) == "\uAC00\u11A7 e\xFF\u0301");
}

TEST_CASE("SentencePiece merges by score, opens with a space, and falls back on bytes") {
  CHECK(cut(tokenizer(sentencepiece({"bc", "ab"})), "abc") == strings{" ", "a", "bc"});
  CHECK(cut(tokenizer(sentencepiece({"ab", "bc", "▁ab"})), "abc é") == strings{" ab", "c", " ", "\xC3", "\xA9"});

  gguf_vocabulary gemma = sentencepiece();
  gemma.set("tokenizer.ggml.add_space_prefix", 0);
  CHECK(cut(tokenizer(gemma), "a b") == strings{"a", " ", "b"});
}

TEST_CASE("any bytes come back from their tokens") {
  const tokenizer tokenizer(GENERATE(sentencepiece({"ab", "▁▁"}), byte_level({"a b", "Ġ Ġ"}, "llama-bpe")));
  std::mt19937 random(1);
  const strings parts{"a",  "b",        " ",    "\n",           "7",   "€",
                      "🙂", "\xE2\x82", "\xFF", "\xED\xA0\x80", "<s>", std::string(1, 0)};
  for (int length = 0; length < 200; ++length) {
    std::string text;
    for (int i = 0; i < length % 20; ++i) text += parts[random() % parts.size()];
    REQUIRE(tokenizer.decode(tokenizer.encode(text)) == text);
  }
}

TEST_CASE("a long word merges as its parts do") {
  // The first merge waits for a later one, and two tokens can be formed in more than one way.
  const strings merges{"ab c", "c c", "a b", "b c", "a bc", "b a", "a a", "aa b", "a ab", "ba ba"};
  const strings pieces{"abc", "cc", "ab", "bc", "ba", "aa", "aab", "baba"};
  // No text forms this token, but it keeps SentencePiece's word from being cut at any pair of letters.
  const strings bridge{"azbzczacacbb"};
  gguf_vocabulary file = GENERATE_REF(byte_level(merges), sentencepiece().add(bridge).add(pieces));
  file.set("tokenizer.ggml.add_space_prefix", 0);
  const tokenizer tokenizer(file);

  std::mt19937 random(1);
  std::string word;
  std::vector<token> expected;
  for (int part = 0; part < 300; ++part) {
    std::string text(40, 'z');
    for (std::size_t i = 1; i < text.size(); ++i) text[i] = "abc"[random() % 3];
    word += text;
    std::ranges::copy(tokenizer.encode(text, {.add_start = false}), std::back_inserter(expected));
  }
  CHECK(tokenizer.encode(word, {.add_start = false}) == expected);
}

TEST_CASE("without byte tokens, a run of unknown characters is one unknown token") {
  gguf_vocabulary file;
  file.set("tokenizer.ggml.model", "llama");
  file.add({"<unk>"}, file.unknown).add({"▁", "a"});
  CHECK(cut(tokenizer(file), "xéya") == strings{" ", "<unk>", "a"});
}

// Quadratic work would take hours at this length.
TEST_CASE("one very long word is tokenized") {
  constexpr std::size_t length = 400'000;
  const strings merges{"a a", "aa aa", "Ġ Ġ", "ĠĠ ĠĠ"};
  const tokenizer tokenizer(GENERATE_REF(sentencepiece({"aa", "aaaa", "▁▁", "▁▁▁▁"}), byte_level(merges, "qwen2"),
                                         byte_level(merges, "tekken")));
  for (const char letter : {'a', ' '}) {
    const std::vector<token> tokens = tokenizer.encode(std::string(length, letter));
    const auto is_four = [&](token id) { return tokenizer.piece(id) == std::string(4, letter); };
    CHECK(std::ranges::count_if(tokens, is_four) == length / 4);
  }
}

TEST_CASE("long runs of any kind of character are tokenized") {
  const tokenizer tokenizer(byte_level(
      {}, GENERATE("qwen2", "deepseek-llm", "exaone-moe", "jais-2", "kimi-k2", "superbpe", "tekken-num3", "tiny_aya")));
  for (const char* unit : {" ", "7", "a ", "\u0301\u0323"}) {
    const std::string text = repeated(unit, 300'000) + "z";
    CHECK(tokenizer.encode(text, {.add_start = false}).size() == text.size());
  }
}

TEST_CASE("special spellings stay text unless the caller vouches for them") {
  const tokenizer tokenizer(byte_level().add({"<e>"}, gguf_vocabulary::control));
  CHECK(cut(tokenizer, "<e>") == strings{"<", "e", ">"});
  CHECK(pieces_of(tokenizer, tokenizer.encode("a<e>b", {.parse_special = true})) == strings{"a", "<e>", "b"});

  const std::vector<prompt_part> parts{{"<e>", true}, {"<e"}, {">", true}};
  CHECK(pieces_of(tokenizer, tokenizer.encode(parts)) == strings{"<e>", "<", "e", ">"});
}

TEST_CASE("merging never forms a special token") {
  gguf_vocabulary bytes = byte_level({"e n", "en d"}, "llama-bpe");
  bytes.metadata["tokenizer.ggml.token_type"].numbers.back() = gguf_vocabulary::control;
  CHECK(cut(tokenizer(bytes), "end") == strings{"en", "d"});
  CHECK(cut(tokenizer(sentencepiece({"<s"})), "<s>") == strings{" ", "<s", ">"});
}

TEST_CASE("added tokens are found in any text, but chat markers are special however the file marks them") {
  const tokenizer tokenizer(byte_level().add({"<t>", "<t>>", "<|im_start|>"}, gguf_vocabulary::user_defined));
  CHECK(cut(tokenizer, "a<t><t>>") == strings{"a", "<t>", "<t>>"});
  CHECK(cut(tokenizer, "<|im_start|>").size() == 12);
}

TEST_CASE("Phi-3's markers take the white space after them") {
  gguf_vocabulary file = sentencepiece().add({"<|user|>"}, gguf_vocabulary::control);
  file.set("general.architecture", "phi3");
  const tokenizer phi(file);
  CHECK(pieces_of(phi, phi.encode("<|user|>\na", {.parse_special = true})) == strings{"<s>", "<|user|>", " ", "a"});
}

TEST_CASE("the start token is added once, if the model wants it") {
  gguf_vocabulary file = sentencepiece();
  CHECK(tokenizer(file).encode("") == std::vector<token>{1});
  CHECK(tokenizer(file).encode("<s>", {.parse_special = true}) == std::vector<token>{1});
  file.set("tokenizer.ggml.add_bos_token", 0);
  CHECK(tokenizer(file).encode("").empty());
  CHECK(tokenizer(file).start_token() == 1);
}

TEST_CASE("stop tokens include the ends of turns that conversion forgets") {
  gguf_vocabulary file = byte_level().add({"<|end_of_text|>", "<|eot_id|>"}, gguf_vocabulary::control);
  file.set("tokenizer.ggml.eos_token_id", 256);
  const tokenizer llama(file);
  CHECK(pieces_of(llama, llama.stop_tokens()) == strings{"<|end_of_text|>", "<|eot_id|>"});
}

TEST_CASE("<|end|> stops Phi, but not a model whose answer has several channels") {
  gguf_vocabulary file = byte_level().add({"<|end|>"}, gguf_vocabulary::control);
  const tokenizer phi(file);
  CHECK(pieces_of(phi, phi.stop_tokens()) == strings{"<|end|>"});
  const tokenizer harmony(file.add({"<|return|>"}, gguf_vocabulary::control));
  CHECK(pieces_of(harmony, harmony.stop_tokens()) == strings{"<|return|>"});
}

TEST_CASE("an ordinary token that is spelled like a start or an end is neither") {
  const tokenizer tokenizer(byte_level({}, "llama-bpe").add({"<s>", "</s>"}));
  CHECK_FALSE(tokenizer.start_token());
  CHECK(tokenizer.stop_tokens().empty());
}

TEST_CASE("ids outside the vocabulary have no text") {
  const tokenizer tokenizer(byte_level());
  CHECK(tokenizer.size() == 256);
  CHECK(tokenizer.decode(std::vector<token>{-1, 'a', 256}) == "a");
}

TEST_CASE("a GGUF tokenizer that cannot be followed is an error that names the cause") {
  gguf_vocabulary file = byte_level({"a b"});
  const auto failure = [&] { return file_error_of([&] { return tokenizer(file); }); };

  SECTION("unknown pre-tokenizer") {
    file.set("tokenizer.ggml.pre", "novel");
    CHECK_THAT(failure(), says("bytes.gguf") && says("\"novel\"") && says("Hugging Face folder"));
  }
  SECTION("no pre-tokenizer") {
    file.metadata.erase("tokenizer.ggml.pre");
    CHECK_THAT(failure(), says("tokenizer.ggml.pre") && says("Convert the model again"));
  }
  SECTION("another model") {
    file.set("tokenizer.ggml.model", "rwkv");
    CHECK_THAT(failure(), says("\"rwkv\" is not supported"));
  }
  SECTION("no tokenizer") {
    file.metadata.clear();
    CHECK_THAT(failure(), says("holds no tokenizer"));
  }
  SECTION("a merge without its result") {
    file.metadata["tokenizer.ggml.merges"].strings.emplace_back("x y");
    CHECK_THAT(failure(), says("\"x\" and \"y\""));
  }
  SECTION("too few types") {
    file.metadata["tokenizer.ggml.token_type"].numbers.pop_back();
    CHECK_THAT(failure(), says("256 numbers for 257 tokens"));
  }
  SECTION("a score that is not a number") {
    file = sentencepiece();
    file.metadata["tokenizer.ggml.scores"].numbers.back() = std::numeric_limits<double>::quiet_NaN();
    CHECK_THAT(failure(), says("NaN"));
  }
}
