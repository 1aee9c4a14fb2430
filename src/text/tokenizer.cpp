#include <tgraph/text/tokenizer.hpp>

#include "tokenizer_data.hpp"
#include "utf8.hpp"

#include <tgraph/io/gguf.hpp>
#include <tgraph/io/mapped_file.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <utility>

namespace tgraph {
namespace detail {
namespace {

/// One run of a text through a tokenizer's stages.
class encoding {
 public:
  explicit encoding(const tokenizer_data& data) : data_(data), merger_(data.tokens, data.merges) {}

  std::vector<token> of(std::span<const prompt_part> parts) && {
    std::string text;
    std::vector<bool> is_markup;
    for (const prompt_part& part : parts) is_markup.resize(text.append(part.text).size(), part.parse_special);

    const auto is_allowed = [&](spelling_matcher::match match) {
      if (!data_.tokens.is_special(match.id)) return true;
      return std::all_of(is_markup.begin() + match.begin, is_markup.begin() + match.end, std::identity());
    };
    cut_at_tokens(text, data_.raw_tokens, is_allowed, &encoding::normalize);
    return std::move(output_);
  }

 private:
  /// Emits the tokens that `matcher` finds, and hands the text between them to the next stage.
  template <std::predicate<spelling_matcher::match> Accept>
  void cut_at_tokens(std::string_view text, const spelling_matcher& matcher, const Accept& accept,
                     void (encoding::*next_stage)(std::string_view)) {
    std::size_t done = 0;
    while (const auto match = matcher.next(text, done, accept)) {
      const vocabulary_entry& entry = data_.tokens[match->id];
      const std::string_view before = text.substr(done, match->begin - done);
      (this->*next_stage)(entry.takes_space_before ? trim_end(before) : before);
      output_.push_back(match->id);
      done = entry.takes_space_after ? text.size() - trim_start(text.substr(match->end)).size() : match->end;
    }
    (this->*next_stage)(text.substr(done));
  }

  void normalize(std::string_view text) {
    const auto any = [](spelling_matcher::match) { return true; };
    cut_at_tokens(rewritten(text, data_.normalizers, output_.empty()), data_.normalized_tokens, any, &encoding::merge);
  }

  void merge(std::string_view text) {
    if (text.empty()) return;
    const std::string edited = rewritten(text, data_.word_rewrites, output_.empty());
    std::vector<std::string_view> words{edited};
    for (const splitter& stage : data_.splitters) words = stage.split(words);
    for (const std::string_view word : words) merger_.encode(word, output_);
  }

  const tokenizer_data& data_;
  merger merger_;
  std::vector<token> output_;
};

tokenizer_data read_tokenizer(const std::string& path) {
  return is_folder(path) ? read_hugging_face_tokenizer(path) : read_gguf_tokenizer(read_gguf(path));
}

}  // namespace
}  // namespace detail

tokenizer::tokenizer(const std::filesystem::path& model)
    : data_(std::make_shared<const detail::tokenizer_data>(detail::read_tokenizer(model.string()))) {}

// A folder's checkpoint holds no tokenizer, but knows where it came from.
tokenizer::tokenizer(const checkpoint& file)
    : data_(std::make_shared<const detail::tokenizer_data>(file.find_metadata("tokenizer.ggml.model") == nullptr &&
                                                                   detail::is_folder(file.source)
                                                               ? detail::read_hugging_face_tokenizer(file.source)
                                                               : detail::read_gguf_tokenizer(file))) {}

std::vector<token> tokenizer::encode(std::string_view text, const encode_options& options) const {
  const prompt_part whole{text, options.parse_special};
  return encode({&whole, 1}, options.add_start);
}

std::vector<token> tokenizer::encode(std::span<const prompt_part> parts, bool add_start) const {
  std::vector<token> tokens = detail::encoding(*data_).of(parts);
  if (add_start && data_->adds_start && (tokens.empty() || tokens.front() != data_->start))
    tokens.insert(tokens.begin(), data_->start);
  return tokens;
}

std::string tokenizer::decode(std::span<const token> tokens) const {
  std::string text;
  for (const token id : tokens)
    if (!is_special(id)) text += piece(id);
  if (data_->opens_with_space && text.starts_with(' ')) text.erase(0, 1);
  return text;
}

std::string_view tokenizer::piece(token id) const { return data_->tokens.piece(id); }

std::optional<token> tokenizer::find(std::string_view spelling) const {
  const token id = data_->tokens.find(spelling);
  return id == detail::no_token ? std::nullopt : std::optional(id);
}

bool tokenizer::is_special(token id) const { return data_->tokens.is_special(id); }

int tokenizer::size() const { return data_->tokens.size(); }

std::optional<token> tokenizer::start_token() const {
  return data_->start == detail::no_token ? std::nullopt : std::optional(data_->start);
}

std::span<const token> tokenizer::stop_tokens() const { return data_->stops; }

std::string_view tokenizer::chat_template() const { return data_->chat.usual; }

std::string_view tokenizer::source() const { return data_->source; }

}  // namespace tgraph
