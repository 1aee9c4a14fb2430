#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/base/portability.hpp>

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph {

struct checkpoint;

namespace detail {
struct tokenizer_data;
}

struct encode_options {
  bool add_start = true;       ///< Begin with the start token, once, if the model expects one.
  bool parse_special = false;  ///< Read a spelling such as "<|im_end|>" as its special token, not as text.
  bool add_end = false;        ///< End with what the model expects after a whole text, such as BERT's "[SEP]".
};

/// A stretch of a prompt. Set `parse_special` on your own markup, and leave it off what users wrote.
struct prompt_part {
  std::string_view text;
  bool parse_special = false;
};

/// Turns text into a model's tokens and back. Copies are cheap, and any number of threads may use one.
class tokenizer {
 public:
  /// Reads the tokenizer of a GGUF file or a Hugging Face folder.
  explicit tokenizer(const std::filesystem::path& model);

  /// Reads the tokenizer in a checkpoint's GGUF metadata, or in the folder that the checkpoint was opened from.
  explicit tokenizer(const checkpoint& file);

  /// Takes any bytes, not only UTF-8, in time about linear in their number.
  std::vector<token> encode(std::string_view text, const encode_options& options = {}) const;

  /// Encodes the parts as one text. `add_start` is as in `encode_options`.
  std::vector<token> encode(std::span<const prompt_part> parts, bool add_start = true) const;

  /// The bytes of a whole text, less its special tokens. Use `text_decoder` for tokens that arrive one by one.
  std::string decode(std::span<const token> tokens) const;

  /// The bytes that a token stands for, or a special token's spelling. Empty for an id that the tokenizer lacks.
  std::string_view piece(token id) const;

  /// The token that the vocabulary spells this way, such as "<|im_end|>".
  std::optional<token> find(std::string_view spelling) const;

  bool is_special(token id) const;

  /// One more than the highest id. A model's vocabulary may be padded beyond it.
  int size() const;

  /// The model's start token, whether or not `encode` adds it.
  std::optional<token> start_token() const;

  /// The tokens with which the model ends a text or a turn.
  std::span<const token> stop_tokens() const;

  /// The Jinja source of the model's chat template, or nothing.
  std::string_view chat_template() const;

  /// Where it was read from, as errors name it.
  std::string_view source() const;

 private:
  friend class chat_format;
  friend class text_decoder;
  std::shared_ptr<const detail::tokenizer_data> data_;
};

}  // namespace tgraph
