#include <tgraph/text/tokenizer.hpp>

#include "pipeline/unicode.hpp"
#include "tokenizer_data.hpp"
#include "utf8.hpp"

#include <tgraph/io/gguf.hpp>
#include <tgraph/io/mapped_file.hpp>
#include <tgraph/io/open.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <deque>
#include <functional>
#include <utility>
#include <variant>

namespace tgraph {
namespace detail {
namespace {

/// Appends a word's tokens.
using word_encoder = std::function<void(std::string_view, std::vector<token>&)>;

word_encoder encoder_for(const tokenizer_data& data) {
  if (const auto* merges = std::get_if<merge_rules>(&data.model))
    return std::bind_front(&merger::encode, merger(data.tokens, *merges));
  if (const auto* pieces = std::get_if<word_piece_model>(&data.model))
    return std::bind_front(&word_piece_model::encode, pieces);
  return std::bind_front(&unigram_model::encode, &std::get<unigram_model>(data.model));
}

bool stands_alone(std::string_view text, spelling_matcher::match match) {
  return !is_word_character(last_code(text.substr(0, match.begin))) &&
         (match.end == text.size() || !is_word_character(first_character(text.substr(match.end)).code));
}

/// One run of a text through a tokenizer's stages.
class encoding {
 public:
  explicit encoding(const tokenizer_data& data) : data_(data), encode_word_(encoder_for(data)) {}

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
    const auto counts = [&](spelling_matcher::match match) {
      return accept(match) && (!data_.tokens[match.id].is_whole_word || stands_alone(text, match));
    };
    std::size_t done = 0;
    while (const auto match = matcher.next(text, done, counts)) {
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
    cut_at_tokens(rewritten(text, data_.normalizers, output_.empty(), data_.source), data_.normalized_tokens, any,
                  &encoding::encode_words);
  }

  void encode_words(std::string_view text) {
    if (text.empty()) return;
    std::vector<std::string_view> words{text};
    std::deque<std::string> edited;                                 // Keeps the words alive.
    const char* opening = output_.empty() ? text.data() : nullptr;  // The word that begins here opens the whole text.
    for (const auto& step : data_.word_steps) {
      if (const auto* cut = std::get_if<splitter>(&step)) {
        words = cut->split(words);
        continue;
      }
      for (std::string_view& word : words) {
        const bool opens_text = word.data() == opening;
        word = edited.emplace_back(rewritten(word, {&std::get<rewrite>(step), 1}, opens_text, data_.source));
        if (opens_text) opening = word.data();
      }
    }
    for (const std::string_view word : words) encode_word_(word, output_);
  }

  const tokenizer_data& data_;
  word_encoder encode_word_;
  std::vector<token> output_;
};

tokenizer_data read_tokenizer(const std::filesystem::path& model) {
  const auto has = [&](const char* name) { return path_exists(model / name); };
  if (has("tokenizer.json") && has("tokenizer_config.json")) return read_hugging_face_tokenizer(model);
  const std::string path = find_model(model);
  if (is_folder(path)) return read_hugging_face_tokenizer(path);
  const checkpoint file = read_gguf(path);
  refuse_adapter(file);
  return read_gguf_tokenizer(file);
}

// A folder's checkpoint holds no tokenizer, but knows where it came from.
tokenizer_data read_tokenizer(const checkpoint& file) {
  const bool is_in_folder = file.find_metadata("tokenizer.ggml.model") == nullptr && is_folder(file.source);
  return is_in_folder ? read_hugging_face_tokenizer(file.source) : read_gguf_tokenizer(file);
}

std::shared_ptr<const tokenizer_data> share_tokenizer(const auto& origin) {
  return reading_file([&] { return std::make_shared<const tokenizer_data>(read_tokenizer(origin)); });
}

}  // namespace
}  // namespace detail

tokenizer::tokenizer(const std::filesystem::path& model) : data_(detail::share_tokenizer(model)) {}

tokenizer::tokenizer(const checkpoint& file) : data_(detail::share_tokenizer(file)) {}

std::vector<token> tokenizer::encode(std::string_view text, const encode_options& options) const {
  const prompt_part whole{text, options.parse_special};
  std::vector<token> tokens = encode({&whole, 1}, options.add_start);
  if (options.add_end) tokens.insert(tokens.end(), data_->ends.begin(), data_->ends.end());
  return tokens;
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
