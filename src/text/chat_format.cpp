#include <tgraph/text/chat_format.hpp>

#include "chat_template.hpp"
#include "replies/reply_cursor.hpp"
#include "tokenizer_data.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>

#include <algorithm>
#include <utility>

namespace tgraph {
namespace detail {
namespace {

std::string listed_formats() {
  std::string names;
  for (const std::string_view name : chat_format::names()) names.append(names.empty() ? "" : ", ").append(name);
  return names;
}

/// Takes the templates of `chat`, and the tokens of the model. Its files need not name the usual two.
std::shared_ptr<const chat_template> compile_chat(chat_settings chat, const tokenizer_data& model, std::string source,
                                                  const built_in_format* built_in = nullptr) {
  chat.tokens = model.chat.tokens;
  if (model.start != no_token) chat.tokens.try_emplace("bos_token", model.tokens[model.start].spelling);
  if (!model.stops.empty()) chat.tokens.try_emplace("eos_token", model.tokens[model.stops.front()].spelling);
  if (built_in != nullptr && model.start != no_token) chat.tokens["bos_token"] = model.tokens[model.start].spelling;
  return std::make_shared<const chat_template>(chat, std::move(source), built_in);
}

chat_settings settings_of(std::string_view jinja) {
  chat_settings chat;
  chat.usual = jinja;
  return chat;
}

std::shared_ptr<const chat_template> compile_own_chat(const tokenizer_data& model) {
  require(
      !model.chat.usual.empty(), error_kind::bad_file, model.source,
      ": the model has no chat template, and may not be a chat model. Name the chat format that it was trained on (",
      listed_formats(), "), or write the prompt yourself.");
  return reading_file([&] { return compile_chat(model.chat, model, model.source + ": the model's chat template"); });
}

std::shared_ptr<const chat_template> compile_built_in_chat(const tokenizer_data& model, std::string_view name) {
  const std::span<const built_in_format> formats = built_in_formats();
  const auto format = std::ranges::find(formats, name, &built_in_format::name);
  require(format != formats.end(), "the chat format ", in_quotes(name), " is unknown; the formats are ",
          listed_formats());
  const std::string title = "the chat format " + in_quotes(name);
  require(model.tokens.find(format->end_of_turn) != no_token, model.source, ": ", title, " needs the token ",
          format->end_of_turn, ", which the model lacks. Name another format.");
  require(model.start != no_token || format->family.find("bos_token") == std::string_view::npos, model.source, ": ",
          title, " needs a start token, which the model lacks. Name another format.");
  return compile_chat(settings_of(format->source()), model, title, &*format);
}

std::vector<token> encode_rendered(const tokenizer& words, const jinja::text& prompt) {
  std::vector<prompt_part> parts;
  for (std::size_t at = 0; at < prompt.size(); at += parts.back().text.size())
    parts.push_back(
        {prompt.bytes().substr(at, prompt.end_of_span(at) - at), prompt.origin_at(at) == jinja::origin::markup});
  return words.encode(parts, /*add_start=*/false);
}

/// The first special token after an answer. Formats such as GLM's have none but the one that opens the next turn.
token find_end_of_turn(const chat_template& program, const tokenizer& words) {
  if (program.built_in() != nullptr) return *words.find(program.built_in()->end_of_turn);
  for (const bool is_last : {true, false})
    if (const std::optional<jinja::text> closing = program.closing_of_answer(is_last))
      for (const token id : encode_rendered(words, *closing))
        if (words.is_special(id)) return id;
  return words.stop_tokens().empty() ? no_token : words.stop_tokens().front();
}

}  // namespace
}  // namespace detail

chat_format::chat_format(std::shared_ptr<const detail::chat_template> program, tgraph::tokenizer tokenizer)
    : tokenizer_(std::move(tokenizer)),
      template_(std::move(program)),
      end_of_turn_(detail::find_end_of_turn(*template_, tokenizer_)),
      syntax_(template_->syntax()) {}

chat_format::chat_format(const tgraph::tokenizer& tokenizer, std::string_view name)
    : chat_format(name.empty() ? detail::compile_own_chat(*tokenizer.data_)
                               : detail::compile_built_in_chat(*tokenizer.data_, name),
                  tokenizer) {}

chat_format chat_format::from_template(const tgraph::tokenizer& tokenizer, std::string_view jinja) {
  return {detail::compile_chat(detail::settings_of(jinja), *tokenizer.data_, "the chat template"), tokenizer};
}

chat_format chat_format::from_file(const tgraph::tokenizer& tokenizer, const std::filesystem::path& file) {
  const auto compile = [&] {
    return detail::compile_chat(detail::read_chat_template_file(file), *tokenizer.data_,
                                file.string() + ": the chat template");
  };
  return {detail::reading_file(compile), tokenizer};
}

std::vector<std::string_view> chat_format::names() {
  std::vector<std::string_view> names;
  for (const detail::built_in_format& format : detail::built_in_formats()) names.push_back(format.name);
  return names;
}

std::string_view chat_format::name() const {
  return template_->built_in() != nullptr ? template_->built_in()->name : std::string_view();
}

bool chat_format::opens_reasoning(std::span<const token> prompt) const {
  constexpr std::size_t most_tokens = 32;
  std::string tail;
  for (const token id : prompt.last(std::min(prompt.size(), most_tokens))) tail += tokenizer_.piece(id);
  return !syntax_.reasoning_start.empty() && detail::trimmed(tail).ends_with(syntax_.reasoning_start);
}

std::string_view chat_format::source() const { return template_->text_of_template(); }

std::vector<token> chat_format::encode(std::span<const message> messages, const chat_options& options) const {
  std::vector<token> prompt = detail::encode_rendered(tokenizer_, template_->render(messages, options));
  const detail::tokenizer_data& model = *tokenizer_.data_;
  const bool may_omit_start = model.chat.may_omit_start || template_->built_in() != nullptr;
  if (may_omit_start && model.adds_start && std::ranges::find(prompt, model.start) == prompt.end())
    prompt.insert(prompt.begin(), model.start);
  return prompt;
}

std::string chat_format::render(std::span<const message> messages, const chat_options& options) const {
  return std::string(template_->render(messages, options).bytes());
}

}  // namespace tgraph
