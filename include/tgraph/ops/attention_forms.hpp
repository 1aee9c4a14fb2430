#pragma once

#include <concepts>

namespace tgraph {

inline constexpr int largest_head = 256;
inline constexpr int widest_head = 576;
inline constexpr int widest_values = 512;

/// The variable parts of attention. A model compiles only the kernels that its forms need.
namespace forms {

/// A cache of keys and one of values, in heads of a multiple of 8, up to 256.
struct usual_heads {
  static constexpr int most_size = largest_head;
  static constexpr bool is_latent = false;
};

/// Likewise, or in heads of a multiple of 32, up to 512.
struct wide_heads {
  static constexpr int most_size = widest_values;
  static constexpr bool is_latent = false;
};

/// One cache, whose rows are the keys and start with the values. Both are a multiple of 32, up to 576 and 512.
struct latent_rows {
  static constexpr int most_size = widest_head;
  static constexpr bool is_latent = true;
};

/// A token sees itself and earlier ones.
struct causal {
  static constexpr bool sees_ahead = false;
};

/// A token sees all of its text, as in an encoder.
struct whole_text {
  static constexpr bool sees_ahead = true;
};

template <class T>
concept cache_form = std::same_as<T, usual_heads> || std::same_as<T, wide_heads> || std::same_as<T, latent_rows>;

template <class T>
concept visibility = std::same_as<T, causal> || std::same_as<T, whole_text>;

}  // namespace forms

}  // namespace tgraph
