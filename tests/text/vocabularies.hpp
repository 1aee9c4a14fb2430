#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <catch2/catch_test_macros.hpp>
#include <concepts>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/files.hpp"

namespace tgraph::testing {

using strings = std::vector<std::string>;

/// A tokenizer's GGUF metadata, to add to or to spoil. Each token scores lower than the one before.
struct gguf_vocabulary : checkpoint {
  enum type { normal = 1, unknown, control, user_defined, unused, byte };

  gguf_vocabulary& add(const strings& spellings, type kind = normal) {
    for (const std::string& spelling : spellings) {
      strings& tokens = metadata["tokenizer.ggml.tokens"].strings;
      tokens.push_back(spelling);
      metadata["tokenizer.ggml.token_type"].numbers.push_back(kind);
      metadata["tokenizer.ggml.scores"].numbers.push_back(-static_cast<double>(tokens.size()));
    }
    return *this;
  }
};

/// Llama 2's style: `pieces`, then single letters, with bytes for all else.
inline gguf_vocabulary sentencepiece(const strings& pieces = {}) {
  gguf_vocabulary file;
  file.source = "pieces.gguf";
  file.set("tokenizer.ggml.model", "llama");
  file.add({"<unk>"}, file.unknown).add({"<s>", "</s>"}, file.control);
  constexpr std::string_view digits = "0123456789ABCDEF";
  for (int value = 0; value < 256; ++value)
    file.add({{'<', '0', 'x', digits[value / 16], digits[value % 16], '>'}}, file.byte);
  file.add(pieces).add({"▁"});
  for (char letter = 'a'; letter <= 'z'; ++letter) file.add({{letter}});
  return file;
}

/// Token `i` is the byte `i`, and each merge adds its result. In spellings "Ġ" is a space and "Ċ" a newline.
inline gguf_vocabulary byte_level(const strings& merges = {}, std::string_view pre_tokenizer = "gpt-2") {
  gguf_vocabulary file;
  file.source = "bytes.gguf";
  file.set("tokenizer.ggml.model", "gpt2");
  file.set("tokenizer.ggml.pre", pre_tokenizer);
  for (int value = 0, spare = 256; value < 256; ++value) {
    const int code = value <= 32 || (value >= 127 && value <= 160) || value == 173 ? spare++ : value;
    file.add({code < 128 ? std::string{static_cast<char>(code)}
                         : std::string{static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | (code & 63))}});
  }
  for (std::string merge : merges) file.add({merge.erase(merge.find(' '), 1)});
  file.metadata["tokenizer.ggml.merges"].strings = merges;
  return file;
}

inline strings pieces_of(const tokenizer& tokenizer, std::span<const token> tokens) {
  strings pieces;
  for (const token id : tokens) pieces.emplace_back(tokenizer.piece(id));
  return pieces;
}

/// The pieces of a user's text, without a start token.
inline strings cut(const tokenizer& tokenizer, std::string_view text) {
  return pieces_of(tokenizer, tokenizer.encode(text, {.add_start = false}));
}

inline std::string repeated(std::string_view unit, std::size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += unit;
  return text;
}

/// The message of the error that `action` throws, which must blame a file.
std::string file_error_of(const std::invocable auto& action) {
  try {
    action();
  } catch (const error& failure) {
    CHECK(failure.kind() == error_kind::bad_file);
    return failure.what();
  }
  return "(no error)";
}

inline token id_of(const tokenizer& tokenizer, std::string_view spelling) { return tokenizer.find(spelling).value(); }

}  // namespace tgraph::testing
