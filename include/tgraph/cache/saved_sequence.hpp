#pragma once

#include <tgraph/cache/sequence_table.hpp>

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

// docs/serving.md defines the format. Every later release must read each version.
namespace tgraph::detail {

static_assert(std::endian::native == std::endian::little);

struct saved_header {
  static constexpr std::uint64_t usual_magic = 0x7165736870726774;  // "tgrphseq"
  static constexpr std::uint32_t newest_version = 2;

  std::uint64_t magic = usual_magic;
  std::uint32_t version = newest_version;
  std::uint32_t is_long = 0;
  std::uint64_t fingerprint = 0;
  std::uint64_t cache_key = 0;  ///< Of the model's settings and the cache's shapes.
  std::uint64_t cache_bytes = 0;
  std::uint32_t tokens = 0;
  std::uint32_t plain_tokens = 0;  ///< Their positions are their indexes, and are left out.
  std::uint32_t cached = 0;
  std::uint32_t unused = 0;

  std::size_t positions_offset() const { return sizeof(saved_header) + sizeof(token) * tokens; }
  std::size_t cache_offset() const { return positions_offset() + sizeof(position) * (tokens - plain_tokens); }
};
static_assert(sizeof(saved_header) == 56);

TGRAPH_COMPILED_ONCE std::vector<byte> save_sequence(backend& back_end, const sequence_table& table, int slot);

/// Fills an empty sequence. If this throws, the caller closes it.
TGRAPH_COMPILED_ONCE void restore_sequence(backend& back_end, sequence_table& table, int slot,
                                           std::span<const byte> saved);

}  // namespace tgraph::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cache/saved_sequence.ipp>
#endif
