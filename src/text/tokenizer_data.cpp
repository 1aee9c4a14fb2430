#include "tokenizer_data.hpp"

#include <tgraph/error.hpp>

#include <algorithm>

namespace tgraph::detail {

void tokenizer_data::add_stop(token id) {
  if (tokens.has(id) && std::ranges::find(stops, id) == stops.end()) stops.push_back(id);
}

void tokenizer_data::protect_markup() {
  for (const char* marker : {"<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>",
                             "<start_of_turn>", "<end_of_turn>", "<|system|>", "<|user|>", "<|assistant|>", "<|end|>",
                             "[INST]", "[/INST]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"})
    if (const token id = tokens.find_ordinary(marker); id != no_token) tokens.make_special(id);

  std::vector<token> ends = stops;
  ends.push_back(start);
  for (const token id : ends)
    if (tokens.has(id) && tokens[id].type == vocabulary_entry::kind::added) tokens.make_special(id);
}

void tokenizer_data::index_added_tokens() {
  for (token id = 0; id < tokens.size(); ++id) {
    const vocabulary_entry& entry = tokens[id];
    if (entry.type != vocabulary_entry::kind::added && entry.type != vocabulary_entry::kind::special) continue;
    require(entry.spelling.size() <= spelling_matcher::max_spelling, source, ": the added token ", id, " has ",
            entry.spelling.size(), " bytes; the limit is ", spelling_matcher::max_spelling);
    if (entry.type == vocabulary_entry::kind::special || !entry.is_normalized) {
      raw_tokens.add(entry.spelling, id);
    } else {
      // Only a tokenizer.json normalizes the spelling too; SentencePiece's pieces are stored that way.
      const bool is_stored_normalized = !merges.scores.empty();
      normalized_tokens.add(is_stored_normalized ? entry.spelling : rewritten(entry.spelling, normalizers, true), id);
    }
  }
}

}  // namespace tgraph::detail
