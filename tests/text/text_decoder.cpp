#include <tgraph/text/text_decoder.hpp>

#include "vocabularies.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

/// What the decoder gives for each byte, and then at the end.
strings stream(std::string_view bytes) {
  text_decoder decoder{tokenizer(byte_level())};
  strings output;
  for (const char value : bytes) output.emplace_back(decoder.push(static_cast<unsigned char>(value)));
  output.emplace_back(decoder.finish());
  return output;
}

}  // namespace

TEST_CASE("a character whose first token holds two of its bytes arrives whole") {
  const tokenizer tokenizer(byte_level({"â Ĥ"}));
  const std::vector<token> euro = tokenizer.encode("€");
  REQUIRE(pieces_of(tokenizer, euro) == strings{"\xE2\x82", "\xAC"});

  text_decoder decoder(tokenizer);
  CHECK(decoder.push(euro[0]).empty());
  CHECK(decoder.push(euro[1]) == "€");
  CHECK(decoder.finish().empty());
}

TEST_CASE("a character waits for its last byte") { CHECK(stream("a🙂") == strings{"a", "", "", "", "🙂", ""}); }

TEST_CASE("bytes that can be no character are replaced") {
  CHECK(stream("\xFFz") == strings{"\uFFFD", "z", ""});
  CHECK(stream("\xE2\x82z") == strings{"", "", "\uFFFDz", ""});
  CHECK(stream("\xE2\x82") == strings{"", "", "\uFFFD"});
  CHECK(stream("\xED\xA0") == strings{"", "\uFFFD\uFFFD", ""});  // A surrogate.
  CHECK(stream("\xE0\x80") == strings{"", "\uFFFD\uFFFD", ""});  // An overlong form.
}

TEST_CASE("SentencePiece's opening space is dropped from a new text only") {
  const tokenizer tokenizer(sentencepiece({"▁a"}));
  const token word = id_of(tokenizer, "▁a");
  text_decoder fresh(tokenizer);
  CHECK(fresh.push(id_of(tokenizer, "<s>")).empty());
  CHECK(fresh.push(word) == "a");
  CHECK(fresh.push(word) == " a");
  CHECK(text_decoder(tokenizer, tokenizer.encode("b")).push(word) == " a");
}

TEST_CASE("a character that the prompt began is finished") {
  CHECK(text_decoder(tokenizer(byte_level()), std::vector<token>{'a', 0xC3}).push(0xA9) == "é");
}
