#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace tgraph {
struct checkpoint;
}

namespace tgraph::detail {

/// What a model's files say about its chat prompts.
struct chat_settings {
  std::string usual;       ///< The template's source, or nothing.
  std::string with_tools;  ///< The template called "tool_use", if there is one.
  /// Spellings under names such as "bos_token". An empty one means that the model has no such token.
  std::map<std::string, std::string> tokens;
  /// llama.cpp adds the start token itself, so some tools take it out of the template when they write GGUF.
  bool may_omit_start = false;
};

chat_settings read_chat_files(const std::filesystem::path& folder);
chat_settings read_chat_metadata(const checkpoint& file);

/// Reads the templates of one Jinja or JSON file.
chat_settings read_chat_template_file(const std::filesystem::path& file);

}  // namespace tgraph::detail
