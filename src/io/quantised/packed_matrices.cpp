#include "packed_matrices.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>
#include <tgraph/formats/quantize.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstring>
#include <utility>
#include <vector>

namespace tgraph::detail {
namespace {

constexpr std::int64_t block_values = encoded_block_values;

/// The tensors of one matrix.
struct matrix_parts {
  checkpoint& stored;
  const std::string& stem;

  bool has(const char* name) const { return stored.tensors.contains(stem + name); }

  void check(bool holds, const char* name, const auto&... cause) const {
    if (!holds) fail(stored.source, ": tensor ", in_quotes(stem + name), " ", cause...);
  }

  stored_tensor take(const char* name, std::predicate<format_id> auto is_its_type) const {
    const auto entry = stored.tensors.extract(stem + name);
    check(!entry.empty(), name, "is missing, though the matrix is quantised");
    const stored_tensor& tensor = entry.mapped();
    check(is_its_type(tensor.format), name, "has the wrong dtype");
    check(!tensor.bytes.empty() && tensor.rows() == tensor.extents[1], name, "is empty, or has over two dimensions");
    return tensor;
  }
  stored_tensor take_words(const char* name) const {
    return take(name, [](format_id format) { return format == format_id::i32; });
  }

  void check_shape(const stored_tensor& tensor, const char* name, std::int64_t rows, std::int64_t columns) const {
    check(tensor.rows() == rows && tensor.columns() == columns, name, "has the shape [", tensor.rows(), ", ",
          tensor.columns(), "], but its matrix and config.json call for [", rows, ", ", columns, "]");
  }

  void check_columns(const char* name, std::int64_t columns) const {
    check(columns % block_values == 0, name, "is of a matrix of ", columns, " inputs, which is not a multiple of ",
          block_values);
  }
};

float float_at(const stored_tensor& tensor, std::int64_t index) {
  float value = 0;
  widen_floats(tensor.format, tensor.bytes.data() + index * find_format(tensor.format)->block_bytes, {&value, 1});
  return value;
}

bool write_q8_0_block(std::int64_t first, byte* to, std::invocable<std::int64_t> auto&& value_at) {
  std::array<float, encoded_block_values> values{};
  for (std::int64_t i = 0; i < block_values; ++i) values[i] = value_at(first + i);
  return encode_q8_0(values, to);
}

bool write_q8_0_row(std::int64_t columns, byte* to, std::invocable<std::int64_t> auto value_at) {
  const std::int64_t bytes = find_format(format_id::q8_0)->block_bytes;
  for (std::int64_t first = 0; first < columns; first += block_values, to += bytes)
    if (!write_q8_0_block(first, to, value_at)) return false;
  return true;
}

/// The rows and the columns that share a scale.
std::array<std::int64_t, 2> fp8_block(const stored_tensor& codes, const stored_tensor& scales,
                                      const config& quantisation) {
  std::vector<int> given =
      quantisation.has("weight_block_size") ? quantisation.counts("weight_block_size") : std::vector<int>();
  const config groups = quantisation.section("config_groups");
  for (const std::string& group : groups.keys())
    if (const config weights = groups.section(group).section("weights"); weights.has("block_structure"))
      given = weights.counts("block_structure");
  if (given.size() == 2 && std::ranges::min(given) > 0) return {given[0], given[1]};
  return {scales.rows() > 1 ? 1 : codes.rows(), divide_up(codes.columns(), scales.columns())};
}

struct fp8_matrix {
  stored_tensor codes;
  stored_tensor scales;
  std::int64_t block_rows;
  std::int64_t block_columns;

  /// It stays FP8 if each of that format's blocks has one scale.
  format_id format() const {
    const std::int64_t size = formats::fp8::block_values;
    const bool fits = codes.columns() % size == 0 && (block_columns % size == 0 || block_columns >= codes.columns());
    return fits ? format_id::fp8 : format_id::q8_0;
  }

  bool write_row(std::int64_t row, byte* to) const {
    using formats::fp8;
    const std::span own(codes.row(row), codes.columns());
    const auto scale = [&](std::int64_t column) {
      return float_at(scales, row / block_rows * scales.columns() + column / block_columns);
    };
    byte has_nan = 0;
    for (const byte code : own) has_nan |= (code & 127) == 127;
    if (has_nan != 0) return false;
    if (format() == format_id::q8_0)
      return write_q8_0_row(codes.columns(), to,
                            [&](std::int64_t column) { return scale(column) * formats::widen_e4m3(own[column]); });
    for (std::int64_t first = 0; first < codes.columns(); first += fp8::block_values, to += fp8::block_bytes) {
      const float step = scale(first);
      if (!std::isfinite(step * formats::largest_e4m3)) return false;
      fp8::write(step, &own[first], to);
    }
    return true;
  }
};

/// AWQ's and GPTQ's: `(code - zero) * scale`, with a zero and a scale for each row in each group of columns.
struct integer_matrix {
  stored_tensor codes{};
  stored_tensor zeros{};
  stored_tensor scales{};
  std::vector<std::int32_t> groups{};  ///< Of each column.
  int bits = 4;
  bool is_awq = false;
  int zero_bias = 0;

  int in_a_word() const { return 32 / bits; }
  int field(const stored_tensor& words, std::int64_t row, std::int64_t column, int place) const {
    const auto word = read_unaligned<std::uint32_t>(&words.bytes[4 * (row * words.columns() + column)]);
    return static_cast<int>(word >> place * bits & ((1U << bits) - 1));
  }

  /// For row `own` of the run that shares a word. AWQ has the even rows first.
  int place_of(int own) const { return is_awq ? own / 2 + own % 2 * 4 : own; }
  int zero(std::int64_t run, int own, int group) const { return field(zeros, group, run, place_of(own)) + zero_bias; }
  float scale(std::int64_t run, int own, int group) const {
    return float_at(scales, group * scales.columns() + run * in_a_word() + own);
  }
  int code(std::int64_t run, int own, std::int64_t column) const {
    if (is_awq) return field(codes, column, run, place_of(own));
    return field(codes, column / in_a_word(), run * in_a_word() + own, static_cast<int>(column % in_a_word()));
  }

  /// Four bits are kept if each block of 32 lies in one group, which activation order prevents.
  format_id format() const {
    for (std::size_t column = 0; column < groups.size(); ++column)
      if (bits != 4 || groups[column] != groups[column / block_values * block_values]) return format_id::q8_0;
    const auto is_centred = [this](byte two) { return two == 0x11 * (8 - zero_bias); };
    return std::ranges::all_of(zeros.bytes, is_centred) ? format_id::q4_0 : format_id::q4_1;
  }

  bool write_block(format_id format, std::int64_t run, int own, std::int64_t first, byte* to) const {
    if (format == format_id::q8_0)
      return write_q8_0_block(first, to, [&](std::int64_t column) {
        const int group = groups[column];
        return static_cast<float>(code(run, own, column) - zero(run, own, group)) * scale(run, own, group);
      });
    const float step = scale(run, own, groups[first]);
    byte* pairs = to + find_format(format)->block_bytes - block_values / 2;
    for (std::int64_t i = 0; i < block_values / 2; ++i)
      pairs[i] = static_cast<byte>(code(run, own, first + i) | code(run, own, first + i + block_values / 2) << 4);
    return store_scale(step, to) && (format == format_id::q4_0 ||
                                     store_scale(-step * static_cast<float>(zero(run, own, groups[first])), to + 2));
  }

  /// A block of all the rows at a time, as they share their words or their cache lines.
  bool write_run(format_id format, std::int64_t run, byte* to) const {
    const std::int64_t blocks = std::ssize(groups) / block_values;
    const std::int64_t bytes = find_format(format)->block_bytes;
    for (std::int64_t block = 0; block < blocks; ++block)
      for (int own = 0; own < in_a_word(); ++own)
        if (!write_block(format, run, own, block * block_values, to + (own * blocks + block) * bytes)) return false;
    return true;
  }
};

std::vector<std::int32_t> groups_of(const matrix_parts& parts, std::int64_t columns, std::int64_t count,
                                    const config& quantisation) {
  std::vector<std::int32_t> groups(columns);
  if (!parts.has("g_idx")) {
    parts.check(!quantisation.flag("desc_act", false), "g_idx", "is missing, though config.json has desc_act");
    const std::int64_t size = count == 1 ? columns : quantisation.count("group_size", 128);
    parts.check(divide_up(columns, size) == count, "scales", "has ", count, " groups, but config.json calls for ",
                divide_up(columns, size));
    for (std::int64_t column = 0; column < columns; ++column) groups[column] = static_cast<std::int32_t>(column / size);
    return groups;
  }
  const stored_tensor listed = parts.take_words("g_idx");
  parts.check_shape(listed, "g_idx", 1, columns);
  std::memcpy(groups.data(), listed.bytes.data(), listed.bytes.size());
  parts.check(std::ranges::min(groups) >= 0 && std::ranges::max(groups) < count, "g_idx",
              "names a group that has no scales");
  return groups;
}

}  // namespace

packed_matrix take_fp8_matrix(checkpoint& stored, const std::string& stem, const config& quantisation) {
  const matrix_parts parts{stored, stem};
  const stored_tensor codes = parts.take("weight", [](format_id /*any*/) { return true; });
  const char* name = parts.has("weight_scale_inv") ? "weight_scale_inv" : "weight_scale";  // Both multiply.
  const stored_tensor scales = parts.take(name, is_float);
  const auto [block_rows, block_columns] = fp8_block(codes, scales, quantisation);
  parts.check_shape(scales, name, divide_up(codes.rows(), block_rows), divide_up(codes.columns(), block_columns));
  parts.check_columns("weight", codes.columns());
  const fp8_matrix matrix{codes, scales, block_rows, block_columns};
  return {matrix.format(), codes.columns(), codes.rows(), 1,
          [matrix](std::int64_t row, byte* to) { return matrix.write_row(row, to); }};
}

packed_matrix take_integer_matrix(checkpoint& stored, const std::string& stem, const config& quantisation) {
  const matrix_parts parts{stored, stem};
  integer_matrix matrix{parts.take_words("qweight"), parts.take_words("qzeros"), parts.take("scales", is_float)};
  matrix.bits = quantisation.count("bits", 4);
  matrix.is_awq = quantisation.text("quant_method") == "awq";
  const bool is_plain =
      matrix.is_awq || quantisation.text("checkpoint_format", quantisation.text("format", "gptq")) == "gptq_v2";
  matrix.zero_bias = is_plain ? 0 : 1;

  const std::int64_t each = matrix.in_a_word();
  const std::int64_t columns = matrix.codes.rows() * (matrix.is_awq ? 1 : each);
  const std::int64_t rows = matrix.codes.columns() * (matrix.is_awq ? each : 1);
  parts.check_columns("qweight", columns);
  parts.check(rows % each == 0, "qweight", "is of a matrix of ", rows, " outputs, which is not a multiple of ", each);
  parts.check_shape(matrix.scales, "scales", matrix.scales.rows(), rows);
  parts.check_shape(matrix.zeros, "qzeros", matrix.scales.rows(), rows / each);
  matrix.groups = groups_of(parts, columns, matrix.scales.rows(), quantisation);
  const format_id format = matrix.format();
  return {format, columns, rows, each,
          [format, own = std::move(matrix)](std::int64_t run, byte* to) { return own.write_run(format, run, to); }};
}

}  // namespace tgraph::detail
