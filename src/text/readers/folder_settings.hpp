#pragma once

#include "io/json.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>
#include <tgraph/io/mapped_file.hpp>

#include <filesystem>
#include <string>

namespace tgraph::detail {

/// One of the files beside tokenizer.json. Each may be absent.
class folder_settings {
 public:
  folder_settings(const std::filesystem::path& folder, const char* name)
      : path_((folder / name).string()),
        object_(path_exists(path_) ? read_json_object(path_) : parse_json("{}", path_)) {}

  /// A multimodal model's config.json keeps the text model's settings apart.
  folder_settings text_model() const {
    folder_settings result = *this;
    result.object_ = json_document(object_, &(*this)["text_config"]);
    return result;
  }

  const nlohmann::json& all() const { return *object_; }

  /// Null if absent.
  const nlohmann::json& operator[](const char* key) const { return json_member(*object_, key); }

  [[noreturn]] void reject(const char* key, const char* wanted) const {
    fail(path_, ": ", in_quotes(key), " is ", json_excerpt((*this)[key]), ", but should be ", wanted);
  }

 private:
  std::string path_;
  json_document object_;
};

}  // namespace tgraph::detail
