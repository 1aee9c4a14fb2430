#include "chat_settings.hpp"

#include "io/json.hpp"
#include "utf8.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/checks.hpp>
#include <tgraph/io/mapped_file.hpp>

#include <string_view>
#include <utility>

namespace tgraph::detail {
namespace {

/// Converters copy a byte-order mark along with the template, and it would open every prompt.
std::string without_editor_marks(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  return replace_all(source, "\r\n", "\n");
}

std::string read_jinja_file(const std::string& path) {
  const mapped_file file(path);
  reject_placeholder(file.bytes(), path);
  const std::string_view source = as_text(file.bytes());
  require(source.substr(0, 4).find('\0') == std::string_view::npos, error_kind::bad_file, path,
          ": the file is UTF-16 or binary. Save it as UTF-8.");
  return without_editor_marks(source);
}

/// A model that has only templates for special purposes is still a chat model, and its other uses still work.
void ensure_usual_template(chat_settings& chat) {
  if (!chat.usual.empty()) return;
  chat.usual = !chat.with_tools.empty() ? chat.with_tools
                                        : "{{ raise_exception('The model has templates, but none named default.') }}";
}

/// "chat_template" is a string, or a list of objects with a "name" and a "template", or an object of them by name.
void read_template_setting(const nlohmann::json& object, const std::string& path, chat_settings& chat) {
  const auto take = [&](std::string_view name, const nlohmann::json& source) {
    if (!source.is_string())
      fail(error_kind::bad_file, path, ": \"chat_template\" is ", json_excerpt(source), ", but should be a string");
    if (name == "default") chat.usual = without_editor_marks(json_text(source));
    if (name == "tool_use") chat.with_tools = without_editor_marks(json_text(source));
  };
  const nlohmann::json& given = json_member(object, "chat_template");
  if (given.empty()) return;
  if (!given.is_structured()) return take("default", given);
  for (auto each = given.begin(); each != given.end(); ++each) {
    if (given.is_object()) take(each.key(), *each);
    if (given.is_array()) take(json_text(json_member(*each, "name")), json_member(*each, "template"));
  }
  ensure_usual_template(chat);
}

void read_token_names(const nlohmann::json& object, chat_settings& chat) {
  if (!object.is_object()) return;
  for (auto each = object.begin(); each != object.end(); ++each)
    if (each.key().ends_with("_token") && !each->is_boolean())
      chat.tokens[each.key()] = json_text(each->is_object() ? json_member(*each, "content") : *each);
}

}  // namespace

chat_settings read_chat_files(const std::filesystem::path& folder) {
  chat_settings chat;
  const auto has = [&](const char* name) { return path_exists(folder / name); };
  if (has("chat_template.jinja")) chat.usual = read_jinja_file(folder / "chat_template.jinja");
  if (const char* name = "additional_chat_templates/tool_use.jinja"; has(name))
    chat.with_tools = read_jinja_file(folder / name);

  // Where they disagree on a token, the later file is right. On a template, the earlier is.
  for (const char* name : {"special_tokens_map.json", "tokenizer_config.json", "chat_template.json"}) {
    if (!has(name)) continue;
    const json_document settings = read_json_object(folder / name);
    read_token_names(*settings, chat);
    read_token_names(json_member(*settings, "extra_special_tokens"), chat);
    if (chat.usual.empty()) read_template_setting(*settings, folder / name, chat);
  }
  if (!chat.with_tools.empty()) ensure_usual_template(chat);
  return chat;
}

chat_settings read_chat_metadata(const checkpoint& file) {
  chat_settings chat;
  chat.may_omit_start = true;
  chat.usual = without_editor_marks(file.text("tokenizer.chat_template", ""));
  chat.with_tools = without_editor_marks(file.text("tokenizer.chat_template.tool_use", ""));
  if (!chat.with_tools.empty() || file.find_metadata("tokenizer.chat_templates") != nullptr)
    ensure_usual_template(chat);

  const metadata_value* spellings = file.find_metadata("tokenizer.ggml.tokens");
  for (const auto& [name, key] : {std::pair("eos_token", "tokenizer.ggml.eos_token_id"),
                                  std::pair("unk_token", "tokenizer.ggml.unknown_token_id"),
                                  std::pair("pad_token", "tokenizer.ggml.padding_token_id"),
                                  std::pair("sep_token", "tokenizer.ggml.seperator_token_id"),
                                  std::pair("mask_token", "tokenizer.ggml.mask_token_id")}) {
    const double id = file.number(key, -1);
    if (spellings != nullptr && id >= 0 && id < static_cast<double>(spellings->strings.size()))
      chat.tokens[name] = spellings->strings[static_cast<std::size_t>(id)];
  }
  return chat;
}

chat_settings read_chat_template_file(const std::filesystem::path& file) {
  chat_settings chat;
  if (file.extension() == ".json") {
    read_template_setting(*read_json_object(file), file, chat);
  } else {
    chat.usual = read_jinja_file(file);
  }
  require(!chat.usual.empty(), error_kind::bad_file, file.string(), ": the file holds no chat template");
  return chat;
}

}  // namespace tgraph::detail
