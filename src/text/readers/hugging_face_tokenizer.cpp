#include "folder_settings.hpp"
#include "io/json.hpp"
#include "listed_tokens.hpp"
#include "text/tokenizer_data.hpp"
#include "tokenizer_json.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/io/mapped_file.hpp>

#include <filesystem>
#include <vector>

namespace tgraph::detail {
namespace {

using nlohmann::json;

/// One id or a list, less those outside the vocabulary.
std::vector<token> listed_ids(const folder_settings& file, const char* key, const vocabulary& tokens) {
  std::vector<token> result;
  for (const json& id : file[key]) {  // A number iterates as itself, and null as nothing.
    if (!id.is_number_integer()) file.reject(key, "a token id or a list of them");
    if (id >= 0 && id < tokens.size()) result.push_back(id.get<token>());
  }
  return result;
}

void read_ends(const std::filesystem::path& folder, const folder_settings& config, const listed_tokens& listed,
               tokenizer_data& data) {
  if (data.start == no_token) data.start = data.tokens.find(listed.named("bos_token"));
  data.add_stop(data.tokens.find(listed.named("eos_token")));
  const folder_settings model(folder, "config.json");
  for (const folder_settings& file : {folder_settings(folder, "generation_config.json"), model, model.text_model()}) {
    for (const token id : listed_ids(file, "eos_token_id", data.tokens)) data.add_stop(id);
    for (const token id : listed_ids(file, "bos_token_id", data.tokens))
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
  const folder_settings config(folder, "tokenizer_config.json");
  const listed_tokens listed(folder, config);

  tokenizer_data data = file.read_pipeline(listed);
  data.source = folder;
  data.chat = read_chat_files(folder);
  read_ends(folder, config, listed, data);
  data.protect_markup();
  file.read_model(data);
  data.index_added_tokens();
  return data;
}

}  // namespace tgraph::detail
