#include "infill.hpp"

#include <algorithm>

namespace cli::server {
namespace {

struct infill_markers {
  std::string_view prefix;
  std::string_view suffix;
  std::string_view middle;
  std::string_view next_file{};
  std::string_view padding{};
};

constexpr infill_markers known_markers[] = {
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>", "<|fim_pad|>"},  // Qwen, CodeGemma
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>", "<file_sep>", "<fim_pad>"},            // StarCoder
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"},                                 // DeepSeek
    {"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"},                              // GLM
    {"▁<PRE>", "▁<SUF>", "▁<MID>", {}, "▁<EOT>"},                                           // Code Llama
};

}  // namespace

void fill_in_the_middle(job& wanted, const served_model& model, std::string_view before, std::string_view after,
                        std::span<const field> files, std::string_view begun) {
  const tgraph::tokenizer& words = model.tokenizer;
  const auto* const markers = std::ranges::find_if(known_markers, [&](const infill_markers& each) {
    return words.find(each.prefix) && words.find(each.suffix) && words.find(each.middle);
  });
  if (markers == std::end(known_markers))
    throw api_error(400, "the model has no tokens for filling in the middle", "suffix");

  std::vector<tgraph::token> prompt = words.encode("");
  const auto add = [&](std::string_view marker, const std::string& text) {
    if (const auto id = words.find(marker); id && !marker.empty()) prompt.push_back(*id);
    const std::vector<tgraph::token> more = words.encode(text, {.add_start = false});
    prompt.insert(prompt.end(), more.begin(), more.end());
  };
  for (const field& file : files) add(markers->next_file, file["filename"].text("file") + '\n' + file["text"].text());
  if (!files.empty()) add(markers->next_file, "file\n");
  add(markers->prefix, std::string(before).append(begun));
  add(markers->suffix, std::string(after));
  add(markers->middle, "");
  wanted.prompts = {std::move(prompt)};
  for (const std::string_view marker : {markers->next_file, markers->padding, markers->prefix})
    if (const auto id = words.find(marker); id && !marker.empty()) wanted.options.stop_tokens.push_back(*id);
}

}  // namespace cli::server
