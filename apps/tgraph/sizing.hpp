#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/plan/options.hpp>

#include <cstddef>
#include <limits>

#include "arguments.hpp"

// The sizes that the flags leave to the model and the memory.
namespace cli {

inline constexpr std::size_t unknown_length = std::numeric_limits<int>::max();

/// A file that gives no sensible length sets no limit here. Judging it is the library's job.
std::size_t trained_length(const tgraph::checkpoint& file);

/// The options, with the longest context that the model was trained for and that memory allows, unless one is given.
tgraph::options with_longest_context(const arguments& arguments, const tgraph::checkpoint& file, int least = 0);

/// Likewise for a server, with sequences and a cache that they share.
tgraph::options with_room_for_many(const arguments& arguments, const tgraph::checkpoint& file);

/// The options for so many texts at a time, of up to `longest` tokens.
tgraph::options for_embeddings(const arguments& arguments, const tgraph::checkpoint& file, std::size_t longest,
                               std::size_t texts);

/// Whether a server should give embeddings, and not text.
bool gives_embeddings(const arguments& arguments, const tgraph::checkpoint& file);

}  // namespace cli
