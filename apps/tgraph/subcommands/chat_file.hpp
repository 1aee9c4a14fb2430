#pragma once

#include <tgraph/text/chat_format.hpp>

#include <string>
#include <vector>

// A chat's messages in a file, as the JSON list that OpenAI's API and transformers take.
namespace cli {

/// It replaces an earlier chat or an empty file, and nothing else.
void save_chat(const std::vector<tgraph::message>& messages, const std::string& path);

/// Refuses all but a system message and then whole turns.
std::vector<tgraph::message> load_chat(const std::string& path);

}  // namespace cli
