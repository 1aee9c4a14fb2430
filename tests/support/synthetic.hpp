#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/supported.hpp>

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/random.hpp"

// Checkpoints of random weights, made in memory.
namespace tgraph::testing {

template <class... Format> constexpr auto ids_of(detail::formats::format_list<Format...> /*list*/) {
  return std::array{Format::id...};
}
inline constexpr auto supported_formats = ids_of(detail::formats::supported{});

inline bool is_quantised(format_id format) { return find_format(format)->block_values > 1; }
inline std::string name_of(format_id format) { return std::string(find_format(format)->name); }

/// Where a block keeps its scale and its minimum, and the typical size of its values when those are 1.
struct scale_fields {
  int scale;
  int minimum;
  float typical;
  float minimum_ratio = 0;  ///< To the scale, so that the values centre on zero.
};

inline scale_fields scale_fields_of(format_id format) {
  switch (format) {
    case format_id::q4_0: return {0, -1, 4.6F};
    case format_id::q4_1: return {0, 2, 4.6F, -7.5F};
    case format_id::q5_0: return {0, -1, 9.2F};
    case format_id::q5_1: return {0, 2, 9.2F, -15.5F};
    case format_id::q8_0: return {0, -1, 74};
    case format_id::iq4_nl: return {0, -1, 70};
    case format_id::mxfp4: return {0, -1, 5.8F};
    case format_id::q2_k: return {80, 82, 13, 1.5F};
    case format_id::q3_k: return {108, -1, 43};
    case format_id::q4_k: return {0, 2, 255, 7.5F};
    case format_id::q5_k: return {0, 2, 520, 15.5F};
    case format_id::q6_k: return {208, -1, 1370};
    case format_id::iq4_xs: return {0, -1, 1300};
    case format_id::iq1_s:
    case format_id::iq1_m: return {0, -1, 7.5F};
    case format_id::iq2_xxs:
    case format_id::iq2_xs:
    case format_id::iq2_s: return {0, -1, 55};
    case format_id::iq3_xxs:
    case format_id::iq3_s: return {0, -1, 145};
    case format_id::tq1_0: return {52, -1, 0.82F};
    case format_id::tq2_0: return {64, -1, 1.2F};
    case format_id::q2_0: return {0, -1, 1.2F};
    case format_id::q1_0: return {0, -1, 1};
    case format_id::nvfp4: return {0, -1, 2.9F};
    case format_id::fp8: return {0, -1, 100};
    default: fail("scale_fields_of does not know ", name_of(format));
  }
}

inline void write_half(std::uint8_t* to, float value) {
  const std::uint16_t bits = detail::narrow_to_half(value);
  std::memcpy(to, &bits, sizeof bits);
}

inline void write_float(format_id format, std::uint8_t* to, float value) {
  if (format == format_id::f16) return write_half(to, value);
  const std::uint32_t bits = detail::bits_of(value) >> (format == format_id::bf16 ? 16 : 0);
  std::memcpy(to, &bits, find_format(format)->block_bytes);
}

inline void write_scale(format_id format, std::uint8_t* to, float scale) {
  if (format == format_id::mxfp4) {
    *to = static_cast<std::uint8_t>(128 + std::ilogb(scale * 1.4F));
  } else if (format == format_id::nvfp4) {  // Four scales, whose last two bits stay random.
    const int rounded = detail::narrow_to_half(std::abs(scale) / 256) >> 7;
    for (int i = 0; i < 4; ++i) to[i] = static_cast<std::uint8_t>(detail::lesser(rounded + to[i] % 4, 126));
  } else if (format == format_id::fp8) {  // Its codes follow, and none may be a NaN.
    std::memcpy(to, &scale, sizeof scale);
    for (std::uint8_t& code : std::span(to + sizeof scale, 128)) code -= (code & 127) == 127 ? 1 : 0;
  } else if (format == format_id::iq1_m) {  // A nibble in each of four places.
    for (int i = 0; i < 4; ++i)
      to[49 + 2 * i] = static_cast<std::uint8_t>((to[49 + 2 * i] & 15) | detail::narrow_to_half(scale) >> 4 * i << 4);
  } else {
    write_half(to, scale);
  }
}

/// Random payload bits under scales of either sign, which give values of about `size`.
inline std::vector<std::uint8_t> random_values(format_id format, std::size_t count, float size,
                                               random_numbers& random) {
  const format_info& info = *find_format(format);
  std::vector<std::uint8_t> bytes(count / info.block_values * info.block_bytes);
  if (!is_quantised(format)) {
    for (std::size_t at = 0; at < bytes.size(); at += info.block_bytes)
      write_float(format, &bytes[at], size * random.centred());
    return bytes;
  }
  for (std::uint8_t& each : bytes) each = static_cast<std::uint8_t>(random.next());
  const scale_fields fields = scale_fields_of(format);
  for (std::size_t at = 0; at < bytes.size(); at += info.block_bytes) {
    const float sign = random.below(2) == 0 ? -1 : 1;
    const float scale = sign * size / fields.typical * (0.5F + random.fraction());
    write_scale(format, &bytes[at + fields.scale], scale);
    if (fields.minimum >= 0)
      write_half(&bytes[at + fields.minimum], scale * fields.minimum_ratio * (0.8F + 0.4F * random.fraction()));
  }
  return bytes;
}

inline std::vector<float> decoded_row(const stored_tensor& tensor, std::int64_t row = 0) {
  std::vector<float> values(tensor.columns());
  detail::formats::decode_row(tensor.format, tensor.row(row), static_cast<int>(values.size()), values.data());
  return values;
}

/// Builds a checkpoint. Settings go by their keys without the architecture, and tensors by their full names.
class synthetic {
 public:
  checkpoint file;
  random_numbers random;

  explicit synthetic(std::string architecture = "test", std::uint64_t seed = 1)
      : random(seed), architecture_(std::move(architecture)) {
    file.source = "synthetic";
    file.set("general.architecture", architecture_);
    set("block_count", 1);
  }

  void set(const std::string& key, double value) { file.set(architecture_ + "." + key, value); }
  void set_for_each_layer(const std::string& key, std::vector<double> values) {
    file.metadata[architecture_ + "." + key] = {std::move(values), {}, true};
  }

  void add_floats(const std::string& name, int columns, const std::vector<float>& values) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(values.data());
    file.add_tensor(name, format_id::f32, {columns, std::ssize(values) / columns, 1, 1},
                    {bytes, bytes + values.size() * sizeof(float)});
  }

  void add_random(const std::string& name, int columns, int rows, format_id format = format_id::f32, float size = 1) {
    file.add_tensor(name, format, {columns, rows, 1, 1},
                    random_values(format, static_cast<std::size_t>(columns) * rows, size, random));
  }

  /// Its products are about as large as its inputs.
  void add_matrix(const std::string& name, int columns, int rows, format_id format = format_id::f32) {
    add_random(name, columns, rows, format, 1 / std::sqrt(static_cast<float>(columns)));
  }

  /// Values from 0.5 to 1.5.
  void add_gain(const std::string& name, int size) {
    std::vector<float> gain(size);
    for (float& each : gain) each = 0.5F + random.fraction();
    add_floats(name, size, gain);
  }

 private:
  std::string architecture_;
};

}  // namespace tgraph::testing
