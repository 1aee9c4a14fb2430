#include <algorithm>
#include <limits>
#include <random>

#include "vocabularies.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

/// As in GGUF, "▁" marks the pieces that open a word.
gguf_vocabulary word_pieces(const strings& pieces) {
  gguf_vocabulary file;
  file.set("tokenizer.ggml.model", "bert");
  return file.add({"[UNK]", "[CLS]", "[SEP]"}, file.control).add(pieces);
}

gguf_vocabulary unigram(const strings& pieces) {
  gguf_vocabulary file;
  file.source = "unigram.gguf";
  file.set("tokenizer.ggml.model", "t5");
  return file.add({"<unk>"}, file.unknown).add({"</s>"}, file.control).add(pieces);
}

/// The highest sum of scores over all the ways to cut `text`, for `unigram`'s scores.
int best_score(const tokenizer& tokenizer, std::string_view text) {
  int best = text.empty() ? 0 : std::numeric_limits<int>::min();
  for (std::size_t size = 1; size <= text.size(); ++size)
    if (const auto id = tokenizer.find(text.substr(0, size)))
      best = std::max(best, best_score(tokenizer, text.substr(size)) - *id - 1);
  return best;
}

}  // namespace

TEST_CASE("WordPiece takes the longest piece, and gives up on a whole word") {
  const tokenizer bert(word_pieces({"▁a", "▁ab", "b", "c", "bcd", "▁!", "▁中"}));
  CHECK(cut(bert, "ÁBC\ta!中中") == strings{" ab", "c", " a", " !", " 中", " 中"});
  CHECK(cut(bert, "abcd a") == strings{"[UNK]", " a"});
  CHECK(cut(bert, "a" + std::string(99, 'c')).size() == 100);
  CHECK(cut(bert, "a" + std::string(100, 'c')) == strings{"[UNK]"});

  const std::vector<token> whole = bert.encode("abc a", {.add_end = true});
  CHECK(pieces_of(bert, whole) == strings{"[CLS]", " ab", "c", " a", "[SEP]"});
  CHECK(bert.decode(whole) == "abc a");
}

TEST_CASE("Unigram finds the cut with the highest score") {
  const tokenizer t5(unigram({"ab", "bca", "a", "cc", "b", "abc", "c", "bb", "cab"}));
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::string text(trial % 12, ' ');
    for (char& letter : text) letter = "abc"[random() % 3];
    int score = 0;
    for (const token id : t5.encode(text)) score -= id + 1;
    REQUIRE(t5.decode(t5.encode(text)) == text);
    REQUIRE(score == best_score(t5, text));
  }
}

TEST_CASE("Unigram makes one token of a run of unknown characters, and none of a special spelling") {
  const tokenizer t5(unigram({"a", "s"}));
  CHECK(cut(t5, "éxa</s>") == strings{"<unk>", "a", "<unk>", "s", "<unk>"});
  CHECK(pieces_of(t5, t5.encode("a", {.add_end = true})) == strings{"a", "</s>"});
}

TEST_CASE("Unigram and WordPiece take one very long word") {
  const std::string word(400'000, 'a');
  CHECK(tokenizer(unigram({"aaaa", "a"})).encode(word).size() == word.size() / 4);
  CHECK(cut(tokenizer(word_pieces({"▁a", "a"})), word) == strings{"[UNK]"});
}

TEST_CASE("a damaged character map is refused, or maps to what it holds") {
  gguf_vocabulary file = unigram({"a", "b"});
  std::vector<double>& map = file.metadata["tokenizer.ggml.precompiled_charsmap"].numbers;
  const std::vector<double> a_to_b{12, 0, 0, 0, 0, 0x80, 1, 0, 'a', 0x0D, 0, 0, 0, 0, 0, 0x80, 'b', 0};
  map = a_to_b;
  CHECK(cut(tokenizer(file), "ab") == strings{"b", "b"});

  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    map = a_to_b;
    map[4 + random() % 12] = static_cast<double>(random() % 256);
    REQUIRE(std::ranges::count(strings{"", "a", "b"}, tokenizer(file).decode(tokenizer(file).encode("a"))) == 1);
  }
  map.resize(15);
  CHECK_THAT(file_error_of([&] { return tokenizer(file); }), says("unigram.gguf") && says("damaged"));
}
