#include "io/json.hpp"
#include "tokenizer_data.hpp"
#include "tokenizer_json.hpp"

#include <tgraph/error.hpp>
#include <tgraph/io/checks.hpp>
#include <tgraph/io/mapped_file.hpp>

#include <filesystem>
#include <utility>

namespace tgraph::detail {
namespace {

using nlohmann::json;

/// One of the files beside tokenizer.json. Each may be absent.
class settings {
 public:
  settings(const std::filesystem::path& folder, const char* name)
      : path_((folder / name).string()),
        object_(path_exists(path_) ? read_json_object(path_) : parse_json("{}", path_)) {}

  /// A multimodal model's config.json keeps the text model's settings apart.
  settings text_model() const {
    settings result = *this;
    result.object_ = json_document(object_, &(*this)["text_config"]);
    return result;
  }

  /// Null if absent.
  const json& operator[](const char* key) const { return json_member(*object_, key); }

  [[noreturn]] void reject(const char* key, const char* wanted) const {
    fail(path_, ": \"", key, "\" is ", json_excerpt((*this)[key]), ", but should be ", wanted);
  }

  token spelled_token(const char* key, const vocabulary& tokens) const {
    const json& value = (*this)[key].is_object() ? json_member((*this)[key], "content") : (*this)[key];
    if (value.is_null()) return no_token;
    const token id = value.is_string() ? tokens.find(value.get<std::string>()) : no_token;
    if (id == no_token) reject(key, "a token of tokenizer.json");
    return id;
  }

  /// One id or a list, less those outside the vocabulary.
  std::vector<token> ids(const char* key, const vocabulary& tokens) const {
    std::vector<token> result;
    for (const json& id : (*this)[key]) {  // A number iterates as itself, and null as nothing.
      if (!id.is_number_integer()) reject(key, "a token id or a list of them");
      if (id >= 0 && id < tokens.size()) result.push_back(id.get<token>());
    }
    return result;
  }

 private:
  std::string path_;
  json_document object_;
};

void read_ends(const std::filesystem::path& folder, const settings& config, tokenizer_data& data) {
  if (data.start == no_token) data.start = config.spelled_token("bos_token", data.tokens);
  data.add_stop(config.spelled_token("eos_token", data.tokens));
  const settings model(folder, "config.json");
  for (const settings& file : {settings(folder, "generation_config.json"), model, model.text_model()}) {
    for (const token id : file.ids("eos_token_id", data.tokens)) data.add_stop(id);
    for (const token id : file.ids("bos_token_id", data.tokens))
      if (data.start == no_token) data.start = id;
  }

  if (const json& adds = config["add_bos_token"]; !adds.is_null()) {
    if (!adds.is_boolean()) config.reject("add_bos_token", "true or false");
    data.adds_start = adds.get<bool>() && data.start != no_token;
  }
}

}  // namespace

tokenizer_data read_hugging_face_tokenizer(const std::string& folder) {
  const std::string path = (std::filesystem::path(folder) / "tokenizer.json").string();
  require(path_exists(path), folder,
          ": the folder has no tokenizer.json. Download it with the model; where there is only a tokenizer.model, "
          "load that with transformers and call save_pretrained.");
  const tokenizer_json file(path);
  const settings config(folder, "tokenizer_config.json");

  tokenizer_data data = file.read_pipeline();
  data.source = folder;
  data.chat = read_chat_files(folder);
  read_ends(folder, config, data);
  data.protect_markup();
  file.read_merges(data);
  data.index_added_tokens();
  return data;
}

}  // namespace tgraph::detail
