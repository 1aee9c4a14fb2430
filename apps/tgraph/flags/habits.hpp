#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <vector>

// What people type out of habit or by mistake, and CLI11 would misread: it takes -hf for -h and -f.
namespace cli {

inline const std::map<std::string, std::string> llama_spellings{
    {"-hf", "--hf-repo"},       {"-hfr", "--hf-repo"},      {"-hff", "--hf-file"}, {"-ngl", "--n-gpu-layers"},
    {"-ctk", "--cache-type-k"}, {"-ctv", "--cache-type-v"}, {"-np", "--parallel"}, {"-ub", "--batch"},
    {"-ts", "--split"},         {"-sm", "--split-mode"},    {"-sys", "--system"},  {"-jf", "--json-schema-file"},
    {"-md", "--model-draft"},   {"-ncmoe", "--n-cpu-moe"},  {"-cmoe", "--cpu-moe"}};

/// The changes that turn one into the other. Swapping two neighbours is one.
inline std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> costs(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i)
    for (std::size_t j = 0; j <= b.size(); ++j) {
      std::size_t& cost = costs[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      cost = std::min({costs[i - 1][j] + 1, costs[i][j - 1] + 1, costs[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost = std::min(cost, costs[i - 2][j - 2] + 1);
    }
  return costs.back().back();
}

[[noreturn]] inline void refuse_word(const std::string& word, const std::string& kind,
                                     std::span<const std::string> known) {
  const auto distance = [&](const std::string& name) { return edit_distance(word, name); };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  const bool is_near = nearest != known.end() && distance(*nearest) <= std::max<std::size_t>(word.size() / 4, 1);
  throw CLI::ValidationError("there is no " + kind + " \"" + word +
                             (is_near ? "\"; did you mean \"" + *nearest + "\"?" : "\""));
}

[[noreturn]] inline void refuse_flag(const CLI::App& command, const std::string& word) {
  std::vector<std::string> known;
  for (const CLI::Option* flag : command.get_options())
    for (const std::string& name : flag->get_lnames()) known.push_back("--" + name);
  for (const auto& [spelling, name] : llama_spellings)
    if (command.get_option_no_throw(name) != nullptr) known.push_back(spelling);
  refuse_word(word.substr(0, word.find('=')), "flag", known);
}

inline void refuse_extras(const CLI::App& command) {
  for (const std::string& word : command.remaining()) {
    if (word == "--") continue;
    if (word.starts_with('-')) refuse_flag(command, word);
    throw CLI::ValidationError("\"" + word + "\" is a word too many; a text of several words needs quotes");
  }
}

inline const CLI::App* find_subcommand(const CLI::App& app, const std::string& name) {
  const auto found = app.get_subcommands([&](const CLI::App* each) { return each->get_name() == name; });
  return found.empty() ? nullptr : found.front();
}

/// How many words llama.cpp's flags take that ask for what tgraph always does, or 0.
inline std::size_t idle_words(std::span<const std::string> words) {
  const auto is_among = [&](std::size_t index, std::initializer_list<std::string_view> names) {
    return index < words.size() && std::ranges::count(names, words[index]) > 0;
  };
  if (is_among(0, {"-fa", "--flash-attn"})) return is_among(1, {"on", "off", "auto", "0", "1"}) ? 2 : 1;
  if (is_among(0, {"-b", "--batch-size"}) && words.size() > 1) return 2;
  return is_among(0, {"--jinja", "--metrics", "-cb", "--cont-batching"}) ? 1 : 0;
}

/// The words as CLI11 takes them, which is backwards.
inline std::vector<std::string> without_habits(const CLI::App& app, std::vector<std::string> words) {
  const CLI::App* command = words.empty() ? nullptr : find_subcommand(app, words[0]);
  if (command == nullptr && !words.empty() && words[0] != "-h" && words[0] != "--help" && words[0] != "--version") {
    if (words[0].starts_with('-'))
      throw CLI::ValidationError("a subcommand comes first, as in \"tgraph chat " + words[0] + " ...\"");
    std::vector<std::string> names;
    for (const CLI::App* each : app.get_subcommands({})) names.push_back(each->get_name());
    refuse_word(words[0], "subcommand", names);
  }
  for (auto word = words.begin(); command != nullptr && word < words.end() && *word != "--";) {
    if (const std::size_t idle = idle_words({word, words.end()}); idle > 0) {
      word = words.erase(word, word + static_cast<std::ptrdiff_t>(idle));
      continue;
    }
    const auto spelling = llama_spellings.find(*word);
    if (spelling != llama_spellings.end() && command->get_option_no_throw(spelling->second) != nullptr)
      *word = spelling->second;
    const CLI::Option* flag =
        word->starts_with('-') ? command->get_option_no_throw(word->substr(0, word->find('='))) : nullptr;
    const bool looks_like_flag = word->size() > 1 && word->starts_with('-') &&
                                 word->find_first_not_of("-_abcdefghijklmnopqrstuvwxyz") == std::string::npos;
    if (flag == nullptr && looks_like_flag) refuse_flag(*command, *word);
    const bool has_value =
        flag != nullptr && flag->get_items_expected_min() > 0 && word->find('=') == std::string::npos;
    word += has_value && word + 1 < words.end() ? 2 : 1;
  }
  std::ranges::reverse(words);
  return words;
}

}  // namespace cli
