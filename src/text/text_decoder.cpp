#include <tgraph/text/text_decoder.hpp>

#include "tokenizer_data.hpp"
#include "utf8.hpp"

#include <utility>

namespace tgraph {

text_decoder::text_decoder(tgraph::tokenizer tokenizer, std::span<const token> before)
    : tokenizer_(std::move(tokenizer)) {
  for (const token id : before) push(id);
}

std::string_view text_decoder::push(token id) {
  return push(tokenizer_.is_special(id) ? std::string_view() : tokenizer_.piece(id));
}

std::string_view text_decoder::push(std::string_view bytes) {
  if (!bytes.empty() && std::exchange(at_start_, false) && tokenizer_.data_->opens_with_space && bytes[0] == ' ')
    bytes.remove_prefix(1);
  waiting_ += bytes;

  ready_.clear();
  std::string_view rest = waiting_;
  while (!rest.empty()) {
    const detail::character next = detail::first_character(rest);
    if (next.state == detail::character::status::unfinished) break;
    ready_ += next.is_whole() ? rest.substr(0, next.size) : detail::replacement_character;
    rest.remove_prefix(next.size);
  }
  waiting_.erase(0, waiting_.size() - rest.size());
  return ready_;
}

std::string_view text_decoder::finish() {
  at_start_ = true;
  return std::exchange(waiting_, {}).empty() ? std::string_view() : detail::replacement_character;
}

}  // namespace tgraph
