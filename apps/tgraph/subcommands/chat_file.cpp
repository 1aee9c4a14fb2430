#include "chat_file.hpp"

#include <array>
#include <filesystem>

#include "files.hpp"
#include "io/ordered_json.hpp"
#include "output_file.hpp"

namespace cli {
namespace {

constexpr std::array role_names{"system", "user", "assistant"};
constexpr std::uintmax_t most_chat_bytes = 64 << 20;

}  // namespace

void save_chat(const std::vector<tgraph::message>& messages, const std::string& path) {
  if (std::filesystem::is_regular_file(path) && !std::filesystem::is_empty(path)) {
    try {
      load_chat(path);
    } catch (const tgraph::error&) {
      tgraph::fail(path, ": the file is not a saved chat, so it is left as it is; give another name");
    }
  }
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const tgraph::message& each : messages)
    list.push_back({{"role", role_names.at(static_cast<std::size_t>(each.role))}, {"content", each.text}});
  const std::string text = list.dump(1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
  output_file file(path);
  file.write(std::as_bytes(std::span(text)));
  file.finish();
}

std::vector<tgraph::message> load_chat(const std::string& path) {
  std::error_code unknown;
  const std::uintmax_t bytes = std::filesystem::file_size(path, unknown);
  tgraph::require(unknown || bytes <= most_chat_bytes, path, ": the file has over 64 MiB, so it is not a saved chat");
  const nlohmann::ordered_json list = tgraph::parse_ordered_json(read_file(path), path);
  const auto check = [&](bool holds) {
    tgraph::require(holds, path,
                    ": a saved chat is a list of messages with a role and a text as their content: "
                    "perhaps the system's, and then the user's and the assistant's in turn");
  };
  check(list.is_array());
  std::vector<tgraph::message> messages;
  for (const nlohmann::ordered_json& each : list) {
    check(each.contains("role") && each.contains("content") && each["content"].is_string());
    const tgraph::role role = messages.empty() && each["role"] == "system" ? tgraph::role::system
                              : !messages.empty() && messages.back().role == tgraph::role::user
                                  ? tgraph::role::assistant
                                  : tgraph::role::user;
    check(each["role"] == role_names.at(static_cast<std::size_t>(role)));
    messages.push_back({role, each["content"]});
  }
  check(messages.empty() || messages.back().role != tgraph::role::user);
  return messages;
}

}  // namespace cli
