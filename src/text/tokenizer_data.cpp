#include "tokenizer_data.hpp"

#include <algorithm>

namespace tgraph::detail {

void tokenizer_data::add_stop(token id) {
  if (tokens.has(id) && std::ranges::find(stops, id) == stops.end()) stops.push_back(id);
}

void tokenizer_data::protect_markup() {
  for (const char* marker :
       {"<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<start_of_turn>",
        "<end_of_turn>", "<|system|>", "<|user|>", "<|assistant|>", "<|end|>", "[INST]", "[/INST]", "[SYSTEM_PROMPT]",
        "[/SYSTEM_PROMPT]", "<｜User｜>", "<｜Assistant｜>", "<|turn>", "<turn|>"})
    if (const token id = tokens.find_ordinary(marker); id != no_token) tokens.make_special(id);

  std::vector<token> limits = stops;
  limits.push_back(start);
  for (const token id : limits)
    if (tokens.has(id) && tokens[id].type == vocabulary_entry::kind::added) tokens.make_special(id);
}

void tokenizer_data::index_added_tokens() {
  // Spellings are normalized like the text, but SentencePiece's are stored that way.
  const auto* merges = std::get_if<merge_rules>(&model);
  const bool is_stored_normalized = merges != nullptr && !merges->scores.empty();
  for (token id = 0; id < tokens.size(); ++id) {
    const vocabulary_entry& entry = tokens[id];
    if (entry.type != vocabulary_entry::kind::added && entry.type != vocabulary_entry::kind::special) continue;
    if (entry.type == vocabulary_entry::kind::special || !entry.is_normalized) {
      raw_tokens.add(entry.spelling, id, source);
    } else {
      normalized_tokens.add(
          is_stored_normalized ? entry.spelling : rewritten(entry.spelling, normalizers, true, source), id, source);
    }
  }
}

}  // namespace tgraph::detail
