#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/settings.hpp>
#include <tgraph/ops/attention.hpp>
#include <tgraph/ops/recurrent.hpp>
#include <tgraph/plan/options.hpp>
#include <tgraph/plan/step_row.hpp>

#include <cstdint>
#include <limits>

namespace tgraph::detail {

inline constexpr int most_context = 1 << 24;
inline constexpr int most_sequences = 4096;
inline constexpr std::int64_t most_cache_tokens = std::int64_t{most_context} * most_sequences;
inline constexpr int most_batch = 1 << 16;
inline constexpr int usual_drafts = 3;

/// Checks options, and replaces those that are 0.
inline options resolve(options wanted, const settings& known, int usual_batch) {
  const auto check = [](const char* name, int given, int least, int most) {
    require(given >= least && given <= most, "the option \"", name, "\" is ", given, ", but should be from ", least,
            " to ", most);
  };
  check("context", wanted.context, 0, most_context);
  check("sequences", wanted.sequences, 1, most_sequences);
  check("batch", wanted.batch, 0, most_batch);
  check("threads", wanted.threads, 0, 1024);
  check("snapshots", wanted.snapshots, 0, most_snapshots);
  check("logit_rows", wanted.logit_rows, 64, most_batch);
  check("cached_prefixes", wanted.cached_prefixes, 0, most_sequences);
  check("host_expert_layers", wanted.host_expert_layers, -1, std::numeric_limits<int>::max());
  check("cached_experts", wanted.cached_experts, -1, std::numeric_limits<int>::max());
  for (std::size_t i = 0; i < wanted.tapped_layers.size(); ++i)
    check("tapped_layers", wanted.tapped_layers[i], i == 0 ? 0 : wanted.tapped_layers[i - 1] + 1, known.layers() - 1);
  if (wanted.snapshots == 0) wanted.snapshots = wanted.draft == draft::none ? 1 : usual_drafts + 1;
  require(wanted.draft == draft::none || wanted.snapshots > 1,
          "the option \"snapshots\" is 1, but withdrawing a draft takes at least 2");
  wanted.hidden = wanted.hidden || wanted.draft == draft::mtp;
  if (wanted.context == 0) {
    wanted.context = lesser(known.has("context_length") ? known.count("context_length") : 4096, 4096);
    if (wanted.cache_tokens > 0)
      wanted.context = static_cast<int>(lesser<std::int64_t>(wanted.context, wanted.cache_tokens));
  }
  require(wanted.cache_tokens == 0 || wanted.cache_tokens >= wanted.context, "the option \"cache_tokens\" is ",
          wanted.cache_tokens, ", but should be 0, or at least the context of ", wanted.context);
  if (wanted.batch == 0) wanted.batch = usual_batch;
  if (wanted.cache_tokens == 0) {
    wanted.cache_tokens = std::int64_t{wanted.sequences} * round_up(wanted.context, page_positions);
    const std::int64_t one_step = greater(wanted.context, wanted.batch) + wanted.sequences * page_positions;
    if (wanted.embeddings) wanted.cache_tokens = lesser(wanted.cache_tokens, one_step);  // Nothing is kept.
  }
  require(wanted.cache_tokens <= most_cache_tokens, "the option \"cache_tokens\" is ", wanted.cache_tokens,
          ", but should be at most ", most_cache_tokens);
  wanted.cache_tokens = round_up(wanted.cache_tokens, page_positions);
  wanted.logit_rows = greater(wanted.logit_rows, lesser(wanted.sequences * wanted.snapshots, most_segments));
  if (wanted.context < most_batch) wanted.batch = lesser(wanted.batch, wanted.context * wanted.sequences);
  return wanted;
}

}  // namespace tgraph::detail
