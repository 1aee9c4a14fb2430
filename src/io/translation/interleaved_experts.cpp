// gpt-oss's experts, whose gate and up matrices take a tensor's rows in turn.
#include "translation.hpp"

namespace tgraph::detail {
namespace {

constexpr int mxfp4_values = 32;
constexpr int mxfp4_code_bytes = mxfp4_values / 2;

/// A folder's byte `j` has values `2j` and `2j + 1`, and GGUF's has `j` and `j + 16`, after the exponent.
void repack_mxfp4(const std::uint8_t* codes, std::uint8_t exponent, std::uint8_t* to) {
  const auto code = [codes](int index) { return codes[index / 2] >> index % 2 * 4 & 15; };
  *to++ = exponent;
  for (int j = 0; j < mxfp4_code_bytes; ++j)
    to[j] = static_cast<std::uint8_t>(code(j) | code(j + mxfp4_code_bytes) << 4);
}

/// Adds a matrix of experts, with its biases, for each of `parts`.
void add_in_turn(translation& result, tensor_pool& pool, const std::string& from,
                 std::initializer_list<std::string> parts, std::int64_t rows, std::int64_t columns) {
  const std::int64_t count = settings(result.model).count("expert_count");
  const std::int64_t step = std::ssize(parts);
  const std::int64_t blocks = columns / mxfp4_values;
  const bool is_packed = pool.has(from + "_blocks");
  require(!is_packed || columns % mxfp4_values == 0, pool.source(), ": rows of ", columns,
          " values cannot be in MXFP4");
  const stored_tensor weights = is_packed
                                    ? pool.take_bytes(from + "_blocks", {count, step * rows, blocks, mxfp4_code_bytes})
                                    : pool.take(from, {count, columns, step * rows});
  const stored_tensor exponents =
      is_packed ? pool.take_bytes(from + "_scales", {count, step * rows, blocks}) : stored_tensor();
  const std::vector<float> biases = pool.take_floats(from + "_bias", {count, step * rows});

  for (std::int64_t part = 0; part < step; ++part) {
    const std::string& name = std::data(parts)[part];
    std::vector<float> own(count * rows);
    for (std::size_t row = 0; row < own.size(); ++row) own[row] = biases[row * step + part];
    result.add_floats(name + ".bias", own, count);
    if (!is_packed) {
      result.add_transposed(name + ".weight", weights, part, step);
      continue;
    }
    result.model.tensors[name + ".weight"] = {format_id::mxfp4, {columns, rows, count, 1}, {}};
    result.scattered[name + ".weight"].read_row = [=](std::int64_t row, std::uint8_t* to) {
      for (std::int64_t block = 0, stored = (row * step + part) * blocks; block < blocks; ++block, ++stored)
        repack_mxfp4(&weights.bytes[stored * mxfp4_code_bytes], exponents.bytes[stored],
                     to + block * (1 + mxfp4_code_bytes));
    };
  }
}

}  // namespace

void translate_interleaved_experts(translation& result, tensor_pool& pool, const block_names& block) {
  const std::int64_t inner = settings(result.model).count("feed_forward_length");
  const std::string from = block.folder + "mlp.experts.";
  add_in_turn(result, pool, from + "gate_up_proj", {block.gguf + "ffn_gate_exps", block.gguf + "ffn_up_exps"}, inner,
              result.width);
  add_in_turn(result, pool, from + "down_proj", {block.gguf + "ffn_down_exps"}, result.width, inner);
}

}  // namespace tgraph::detail
