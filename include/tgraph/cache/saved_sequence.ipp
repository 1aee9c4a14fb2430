#pragma once

#include <tgraph/cache/saved_sequence.hpp>

#include <utility>

namespace tgraph::detail {

inline cache_transfer measure_cache(backend& back_end, int tokens, std::span<const float> adapter_scales) {
  cache_transfer pass{0, tokens, {}};
  pass.shapes.add(back_end.report.model.settings_fingerprint);
  for (const float scale : adapter_scales) pass.shapes.add(std::bit_cast<std::uint32_t>(scale));
  back_end.transfer(pass);
  return pass;
}

TGRAPH_COMPILED_ONCE std::vector<byte> save_sequence(backend& back_end, const sequence_table& table, int slot) {
  const cache_transfer sizes = measure_cache(back_end, table.cached(slot), table.adapter_scales(slot));
  const saved_header header{.is_long = table.is_long(slot) ? 1U : 0U,
                            .fingerprint = back_end.report.model.fingerprint,
                            .cache_key = sizes.shapes.value(),
                            .cache_bytes = sizes.bytes,
                            .tokens = static_cast<std::uint32_t>(table.length(slot)),
                            .plain_tokens = static_cast<std::uint32_t>(table.texts().plain_tokens(slot).size()),
                            .cached = static_cast<std::uint32_t>(table.cached(slot))};
  const std::size_t end = header.cache_offset() + sizes.bytes;
  std::vector<byte> saved(end + sizeof(std::uint64_t));
  std::memcpy(saved.data(), &header, sizeof header);
  std::memcpy(&saved[sizeof header], table.tokens(slot).data(), table.tokens(slot).size_bytes());
  for (std::size_t index = header.plain_tokens; index < header.tokens; ++index)
    std::memcpy(&saved[header.positions_offset() + (index - header.plain_tokens) * sizeof(position)],
                table.texts().position_of(slot, static_cast<int>(index)).data(), sizeof(position));
  cache_transfer pass{slot, table.cached(slot), table.pages().table(slot), &saved[header.cache_offset()]};
  back_end.transfer(pass);
  const std::uint64_t checksum = running_hash().add(std::span(saved).first(end)).value();
  std::memcpy(&saved[end], &checksum, sizeof checksum);
  return saved;
}

inline saved_header read_saved_header(std::span<const byte> saved) {
  constexpr error_kind bad = error_kind::bad_file;
  saved_header header{.magic = 0};
  std::uint64_t checksum = 0;
  if (saved.size() >= sizeof header + sizeof checksum) std::memcpy(&header, saved.data(), sizeof header);
  require(header.magic == saved_header::usual_magic, bad, "this is not a saved sequence");
  require(header.version >= 1 && header.version <= saved_header::newest_version, bad,
          "the saved sequence has format version ", header.version,
          ", but this release of tgraph reads only up to version ", saved_header::newest_version);
  const std::span body = saved.first(saved.size() - sizeof checksum);
  std::memcpy(&checksum, body.data() + body.size(), sizeof checksum);
  require(running_hash().add(body).value() == checksum && header.plain_tokens <= header.tokens &&
              header.cached <= header.tokens && header.cache_offset() <= body.size() &&
              header.cache_bytes == body.size() - header.cache_offset(),
          bad, "the saved sequence is damaged or cut short");
  return header;
}

inline void restore_text(const backend& back_end, sequence_table& table, int slot, const saved_header& header,
                         const byte* saved) {
  std::vector<token> tokens(header.tokens);
  std::vector<position> positions(header.tokens - header.plain_tokens);
  if (!tokens.empty()) std::memcpy(tokens.data(), saved + sizeof header, tokens.size() * sizeof(token));
  if (!positions.empty())
    std::memcpy(positions.data(), saved + header.positions_offset(), positions.size() * sizeof(position));
  bool is_valid = true;
  for (const token id : tokens) is_valid = is_valid && id >= no_token && id < back_end.token_limit;
  for (const position& place : positions)
    for (const int axis : place) is_valid = is_valid && axis >= 0 && axis <= (1 << 30) + (1 << 24);
  require(is_valid, error_kind::bad_file, "the saved sequence has a token or a position that is out of range");
  table.append(slot, std::span(tokens).first(header.plain_tokens), header.plain_tokens);
  table.append(slot, std::span(tokens).last(positions.size()), positions.size(), positions);
}

TGRAPH_COMPILED_ONCE void restore_sequence(backend& back_end, sequence_table& table, int slot,
                                           std::span<const byte> saved) {
  const model_info& info = back_end.report.model;
  const saved_header header = read_saved_header(saved);
  require(header.fingerprint == info.fingerprint, error_kind::bad_file,
          "the sequence was saved with another model, or with another quantisation of this one");
  require(std::cmp_less_equal(header.tokens, info.context), error_kind::context_full, "the saved sequence's ",
          header.tokens, " tokens do not fit the context of ", info.context);
  restore_text(back_end, table, slot, header, saved.data());

  const cache_transfer sizes = measure_cache(back_end, static_cast<int>(header.cached), table.adapter_scales(slot));
  const bool fits = sizes.shapes.value() == header.cache_key && sizes.bytes == header.cache_bytes &&
                    (header.is_long == 0 || info.short_rope_limit < info.context);
  if (table.first_embedding(slot, table.length(slot)) < table.length(slot))
    require(fits && header.cached == header.tokens && (header.is_long != 0) == table.is_long(slot),
            error_kind::bad_file,
            "the sequence was saved with another cache type, split or settings, and its embeddings or fed vectors "
            "cannot be computed again");
  if (!fits || header.cached == 0) return;
  table.take_restored_cells(slot, sizes.tokens, sizes.is_partial, header.is_long != 0);
  cache_transfer pass{
      slot, sizes.tokens, table.pages().table(slot), nullptr, &saved[header.cache_offset()], header.version == 1};
  back_end.transfer(pass);
}

}  // namespace tgraph::detail
