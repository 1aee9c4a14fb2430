#pragma once

#include <tgraph/ops/embedding.hpp>
#include <tgraph/ops/matmul.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <vector>

#include "support/back_end.hpp"
#include "support/reference.hpp"

// Each format's products and gathered rows, against its decoded values.
namespace tgraph::testing {
namespace matrices {

/// One architecture serves both: a test of products has a table of zeros, and a test of gathers has weights of zeros.
struct product_plus_row {
  static constexpr tensor embed(builder& g) { return embedding(g.matrix("inputs")); }
  static constexpr tensor layer(builder& g, tensor x) { return g.matrix("weights") * x; }
  static constexpr tensor head(builder& g, tensor x) { return x + embedding(g.matrix("table")); }
};

struct extent {
  int rows;
  int columns;
  int most_tokens;
};

inline constexpr extent extents[] = {
    {1, 32, 300},   {33, 37, 300},   {1, 1, 70},      {33, 384, 300},  {1, 256, 300},  {33, 768, 300},
    {4099, 32, 17}, {4099, 768, 17}, {33, 4096, 129}, {33, 14336, 17}, {531, 4608, 9}, {36, 512, 129},
};

/// Few distinct inputs keep the reference cheap. The first half are held exactly by 8 bits.
inline constexpr int distinct_inputs = 10;

/// Whole numbers up to 127 times `unit`. Every 16 reach that, so a back end may group them as it likes.
inline void append_exact_input(std::vector<float>& to, int columns, float unit, random_numbers& random) {
  for (int i = 0; i < columns; ++i) {
    const int level = i % 16 == 0 ? 127 - 254 * random.below(2) : random.below(255) - 127;
    to.push_back(unit * static_cast<float>(level));
  }
}

/// A matrix of random bits, what it should make of each input, and how large that usually is.
class product_check {
 public:
  product_check(loader load, format_id format, extent size, const std::vector<float>& inputs, bool has_bias,
                prefill_type products = prefill_type::automatic, float weight_size = 1)
      : file_(make_file(format, size, inputs, has_bias, weight_size)),
        model_(load(file_, with_room_for(size.most_tokens, products))) {
    const stored_tensor& table = file_.tensors.at("inputs.weight");
    const stored_tensor& weights = file_.tensors.at("weights.weight");
    rows x;
    for (int id = 0; id < table.rows(); ++id) {
      x.push_back(reference::row_of(table, id));
      input_sizes_.push_back(reference::length(x.back()) / std::sqrt(size.columns));
    }
    wanted_ = reference::multiply(file_, "weights", x);
    for (int output = 0; output < size.rows; ++output)
      row_lengths_.push_back(reference::length(reference::row_of(weights, output)));
  }

  /// Feeds the tokens as one step, of which only the last row shows, and again showing every row.
  double worst_error(const std::vector<token>& tokens) {
    sequence text = model_.start();
    const double last = worst_error(feed_in_chunks(text, tokens, {tokens.size()}), tokens);
    text.truncate(0);
    return std::max(last, worst_error(feed_showing_all(text, tokens), tokens));
  }

 private:
  static options with_room_for(int tokens, prefill_type products) {
    options wanted = sized(tokens);
    wanted.batch = std::max(wanted.batch, tokens);
    wanted.prefill_type = products;
    wanted.logit_rows = tokens < 512 ? 64 : 512;  // Every row of a step of stream-K.
    return wanted;
  }

  static checkpoint make_file(format_id format, extent size, const std::vector<float>& inputs, bool has_bias,
                              float weight_size) {
    synthetic made("test", size.rows + size.columns);
    made.add_floats("inputs.weight", size.columns, inputs);
    made.add_random("weights.weight", size.columns, size.rows, format,
                    weight_size / std::sqrt(static_cast<float>(size.columns)));
    if (has_bias) made.add_random("weights.bias", size.rows, 1);
    made.add_floats("table.weight", size.rows, std::vector<float>(inputs.size() / size.columns * size.rows));
    return made.file;
  }

  double worst_error(const observed& seen, const std::vector<token>& tokens) const {
    double worst = 0;
    for (const auto& [position, got] : seen) {
      const token id = tokens.at(position);
      for (std::size_t output = 0; output < row_lengths_.size(); ++output) {
        if (!std::isfinite(got.at(output))) return infinitely_wrong;
        const double wanted = wanted_[id][output];
        const double usual = row_lengths_[output] * input_sizes_[id] + std::abs(wanted);
        worst = std::max(worst, std::abs(got[output] - wanted) / usual);
      }
    }
    return worst;
  }

  checkpoint file_;
  model model_;
  rows wanted_;
  row input_sizes_;
  row row_lengths_;
};

inline double rounding_limit(format_id format, const tolerances& limits) {
  return is_quantised(format) ? limits.quantised_product : limits.float_product;
}

inline void check_products(loader load, const tolerances& limits, format_id format, extent size, bool has_bias) {
  constexpr int half = distinct_inputs / 2;
  random_numbers random(size.columns);
  std::vector<float> inputs;
  for (int id = 0; id < half; ++id) append_exact_input(inputs, size.columns, std::ldexp(1.0F, id - 8), random);
  for (int i = 0; i < half * size.columns; ++i) inputs.push_back(random.centred());

  // FP8 tensor cores have a test of their own.
  product_check check(load, format, size, inputs, has_bias,
                      format == format_id::fp8 ? prefill_type::floating_point : prefill_type::automatic);
  for (const int count : {1, 2, 8, 9, 16, 17, 129, 300}) {
    if (count > size.most_tokens) break;
    INFO(name_of(format) << ", " << size.rows << " rows of " << size.columns << ", " << count << " tokens");
    std::vector<token> tokens = random_tokens(count, half, count);
    CHECK(check.worst_error(tokens) <= limits.exact_product);
    for (token& id : tokens) id += half;
    CHECK(check.worst_error(tokens) <= rounding_limit(format, limits));
  }
}

inline void check_products(loader load, const tolerances& limits) {
  bool has_bias = false;
  for (const format_id format : supported_formats)
    for (const extent size : extents) {
      has_bias = !has_bias;
      if (size.columns % find_format(format)->block_values == 0) check_products(load, limits, format, size, has_bias);
    }
}

/// A GPU has one kernel for rows that come in fours, and one for any.
inline void check_large_activations(loader load, const tolerances& limits, int rows) {
  const extent size{rows, 768, 17};
  random_numbers random(3);
  std::vector<float> inputs;
  for (const float value : {3000.0F, 1e6F}) {
    inputs.insert(inputs.end(), size.columns, value);
    for (int i = 0; i < size.columns; ++i) inputs.push_back(value * random.centred());
  }
  for (int i = 0; i < size.columns; ++i) inputs.push_back(1e-6F * random.centred());
  for (int i = 0; i < size.columns; ++i)
    inputs.push_back((i < 256 ? 1e-20F : i < 512 ? 1e6F : 2e4F) * random.centred());
  for (const format_id format : supported_formats) {
    INFO(name_of(format));
    product_check check(load, format, size, inputs, false);
    for (token id = 0; id < 6; ++id) CHECK(check.worst_error({id}) <= rounding_limit(format, limits));
    for (const int count : {6, size.most_tokens})
      CHECK(check.worst_error(random_tokens(count, 6)) <= rounding_limit(format, limits));
  }
}

inline void check_extreme_weights(loader load, const tolerances& limits) {
  const extent size{36, 512, 600};
  random_numbers random(4);
  std::vector<float> inputs(distinct_inputs * size.columns);
  for (float& each : inputs) each = random.centred();
  for (const format_id format : {format_id::bf16, format_id::f32, format_id::fp8})
    for (const float weight_size : {1e-10F, 1e9F}) {
      product_check check(load, format, size, inputs, false, prefill_type::floating_point, weight_size);
      for (const int count : {1, 5, 40, size.most_tokens}) {
        INFO(name_of(format) << " of " << weight_size << ", " << count << " tokens");
        CHECK(check.worst_error(random_tokens(count, distinct_inputs)) <= limits.exact_product);
      }
    }
}

inline void check_gathers(loader load, const tolerances& limits) {
  for (const format_id format : supported_formats)
    for (const extent size : extents) {
      if (size.columns % find_format(format)->block_values != 0) continue;
      INFO(name_of(format) << ", " << size.rows << " rows of " << size.columns);
      synthetic made;
      made.add_floats("inputs.weight", 1, std::vector<float>(size.rows));
      made.add_floats("weights.weight", 1, std::vector<float>(size.columns));
      made.add_random("table.weight", size.columns, size.rows, format);
      std::vector<token> tokens = random_tokens(size.most_tokens, size.rows);
      tokens[0] = size.rows - 1;
      tokens[1] = 0;
      const rows wanted = reference::gather(made.file.tensors.at("table.weight"), tokens);

      sequence text = load(made.file, sized(size.most_tokens)).start();
      CHECK(worst_nmse(feed_showing_all(text, tokens), wanted) <= limits.gather);
      text.truncate(0);
      CHECK(worst_nmse(feed_in_chunks(text, tokens, {1, 1, 2, 7, 17, 300}), wanted) <= limits.gather);
    }
}

}  // namespace matrices

template <back_end BackEnd> void products_match_decoded_weights() {
  matrices::check_products(load_fused<BackEnd, matrices::product_plus_row>, BackEnd::limits);
}

template <back_end BackEnd> void large_activations_stay_right() {
  for (const int rows : {33, 36})
    matrices::check_large_activations(load_fused<BackEnd, matrices::product_plus_row>, BackEnd::limits, rows);
}

template <back_end BackEnd> void extreme_weights_stay_right() {
  matrices::check_extreme_weights(load_fused<BackEnd, matrices::product_plus_row>, BackEnd::limits);
}

template <back_end BackEnd> void gathers_match_decoded_weights() {
  matrices::check_gathers(load_fused<BackEnd, matrices::product_plus_row>, BackEnd::limits);
}

}  // namespace tgraph::testing
