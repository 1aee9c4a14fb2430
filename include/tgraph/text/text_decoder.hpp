#pragma once

#include <tgraph/text/tokenizer.hpp>

#include <span>
#include <string>
#include <string_view>

namespace tgraph {

/// Turns tokens into text as they arrive. What it returns is always whole, valid UTF-8: the first bytes of a
/// character wait for the rest, and bytes that can be no character become U+FFFD. Special tokens give no text.
class text_decoder {
 public:
  /// `before` is the text being continued, if any. It matters because SentencePiece opens a text with an
  /// unwritten space, and because it may end inside a character.
  explicit text_decoder(tgraph::tokenizer tokenizer, std::span<const token> before = {});

  /// The text that `id` completes, which may be none. It is valid until the next call.
  std::string_view push(token id);

  /// The same for any bytes, such as a special token's spelling.
  std::string_view push(std::string_view bytes);

  /// Ends the text: U+FFFD if it stopped inside a character, or else nothing.
  std::string_view finish();

 private:
  tgraph::tokenizer tokenizer_;
  bool at_start_ = true;
  std::string waiting_;
  std::string ready_;
};

}  // namespace tgraph
