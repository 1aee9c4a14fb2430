#include "listed_tokens.hpp"

#include "text/utf8.hpp"

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <utility>

namespace tgraph::detail {
namespace {

using nlohmann::json;

const json* content_of(const json& token) { return token.is_object() ? &json_member(token, "content") : &token; }

}  // namespace

vocabulary_entry describe_added_token(const json& value, bool is_special) {
  const auto flag = [&](const char* key, bool usual) {
    const json& given = json_member(value, key);
    return given.is_boolean() ? given.get<bool>() : usual;
  };
  is_special |= flag("special", false);
  return {.spelling = content_of(value)->get<std::string>(),
          .type = is_special ? vocabulary_entry::kind::special : vocabulary_entry::kind::added,
          .is_normalized = flag("normalized", !is_special),
          .takes_space_before = flag("lstrip", false),
          .takes_space_after = flag("rstrip", false),
          .is_whole_word = flag("single_word", false)};
}

listed_tokens::listed_tokens(const std::filesystem::path& folder, const folder_settings& config) : files_{config} {
  if (config["added_tokens_decoder"].is_null()) {
    files_.emplace_back(folder, "special_tokens_map.json");
    read_special_tokens();
    read_added_tokens_file({folder, "added_tokens.json"});
  } else {
    read_special_tokens();
    read_decoder();
  }
}

const folder_settings& listed_tokens::file_with(const char* key) const {
  return files_.back().all().contains(key) ? files_.back() : files_.front();
}

std::string listed_tokens::named(const char* key) const {
  return std::string(json_text(*content_of(file_with(key)[key])));
}

void listed_tokens::read_decoder() {
  constexpr const char* key = "added_tokens_decoder";
  const folder_settings& config = files_.front();
  std::map<std::uint64_t, vocabulary_entry> by_id;
  for (const auto& item : config[key].items()) {
    const std::string& digits = item.key();
    std::uint64_t id = 0;
    const auto [end, failure] = std::from_chars(digits.data(), digits.data() + digits.size(), id);
    if (!config[key].is_object() || failure != std::errc() || *end != '\0' || !content_of(item.value())->is_string())
      config.reject(key, "a map from ids to tokens");
    by_id[id] = describe_added_token(item.value(), false);
  }
  for (auto& [id, entry] : by_id) described_.push_back(std::move(entry));
}

void listed_tokens::read_special_tokens() {
  const auto read = [&](const folder_settings& file, const char* key, const json& token) {
    if (token.is_null()) return;
    if (!content_of(token)->is_string()) file.reject(key, "spelled as text");
    mentioned_.push_back(describe_added_token(token, true));
  };
  const auto usual = {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};
  for (const char* key : usual) read(file_with(key), key, file_with(key)[key]);
  for (const folder_settings& file : files_) {
    for (const auto& item : file.all().items())  // Such as "image_token".
      if (item.key().ends_with("_token") && item.value().is_string() &&
          std::count(usual.begin(), usual.end(), item.key()) == 0)
        read(file, item.key().c_str(), item.value());
    for (const char* key : {"extra_special_tokens", "additional_special_tokens"})
      for (const json& token : file[key]) read(file, key, token);
  }
}

void listed_tokens::read_added_tokens_file(const folder_settings& file) {
  std::set<std::string_view> special;
  for (const vocabulary_entry& entry : mentioned_) special.insert(entry.spelling);
  std::multimap<std::uint64_t, vocabulary_entry> by_id;
  for (const auto& item : file.all().items()) {
    if (!item.value().is_number_unsigned()) file.reject(item.key().c_str(), "a token id");
    const bool is_special = special.contains(item.key());
    by_id.emplace(item.value().get<std::uint64_t>(),
                  vocabulary_entry{.spelling = item.key(),
                                   .type = is_special ? vocabulary_entry::kind::special : vocabulary_entry::kind::added,
                                   .is_normalized = !is_special});
  }
  std::vector<vocabulary_entry> all;
  for (auto& [id, entry] : by_id) all.push_back(std::move(entry));
  mentioned_.insert(mentioned_.begin(), all.begin(), all.end());
}

void listed_tokens::add_to(std::vector<vocabulary_entry>& entries) const {
  using kind = vocabulary_entry::kind;
  std::unordered_map<std::string_view, token> ids;
  for (const auto* list : {&described_, &mentioned_})
    for (const vocabulary_entry& listed : *list) ids.emplace(listed.spelling, no_token);
  for (token id = 0; id < std::ssize(entries); ++id)
    if (const auto found = ids.find(entries[id].spelling); found != ids.end()) found->second = id;

  const auto add = [&](const vocabulary_entry& listed, bool replaces) {
    if (listed.spelling.empty()) return;
    token& id = ids.at(listed.spelling);
    if (id == no_token) {
      id = static_cast<token>(entries.size());
      return entries.push_back(listed);
    }
    vocabulary_entry& entry = entries[id];
    const bool was_special = entry.type == kind::special;
    // Some models pad with "!". Were that special, no user could write it.
    const bool is_letter = entry.type == kind::ordinary && count_characters(entry.spelling) == 1;
    if (is_letter ? listed.type != kind::special : replaces || entry.type == kind::ordinary) entry = listed;
    if (was_special) entry.type = kind::special;
  };
  for (const vocabulary_entry& listed : described_) add(listed, true);
  for (const vocabulary_entry& listed : mentioned_) add(listed, false);
}

}  // namespace tgraph::detail
