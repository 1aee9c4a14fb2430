#include "support/cases/matrices.hpp"

#include <catch2/generators/catch_generators.hpp>

#include "back_ends.cuh"

using namespace tgraph::testing;

GPU_TEST_CASE("every format's products match its decoded weights") { products_match_decoded_weights<TestType>(); }
GPU_TEST_CASE("products stay right when only the last wave of tasks is sliced") {
  constexpr matrices::extent size{17 * 256, 2048, 8 * 128};  // Four tasks more than an H100 has multiprocessors.
  random_numbers random(1);
  std::vector<float> inputs(matrices::distinct_inputs * size.columns);
  for (float& each : inputs) each = random.centred();
  matrices::product_check check(load_fused<TestType, matrices::product_plus_row>, tgraph::format_id::q4_k, size, inputs,
                                true);
  CHECK(check.worst_error(random_tokens(size.most_tokens, matrices::distinct_inputs)) <=
        TestType::limits.quantised_product);
}
TEST_CASE("stream-K is right for every width of its blocks of tokens") {
  constexpr matrices::extent size{3000, 2304, 512};  // Shares of more than a tile, which straddle tasks.
  random_numbers random(1);
  std::vector<float> inputs(matrices::distinct_inputs * size.columns);
  for (float& each : inputs) each = random.centred();
  for (const tgraph::format_id format : {tgraph::format_id::q4_k, tgraph::format_id::q6_k, tgraph::format_id::f16}) {
    matrices::product_check check(load_fused<in_kernels, matrices::product_plus_row>, format, size, inputs, true);
    for (int count = 17; count <= size.most_tokens; count += count < 145 ? 7 : 62) {
      CAPTURE(count);
      CHECK(check.worst_error(random_tokens(count, matrices::distinct_inputs)) <= in_kernels::limits.exact_product);
    }
  }
}

namespace {

/// Of one step, with weights whose scales change from block to block.
double direct_error(tgraph::prefill_type products, tgraph::format_id format, matrices::extent size, float outlier = 1) {
  random_numbers random(1);
  std::vector<float> inputs(matrices::distinct_inputs * size.columns);
  for (float& each : inputs) each = 3 + random.centred();  // Their mean must not become a spike.
  inputs[5] = outlier;
  return matrices::product_check(load_fused<in_kernels, matrices::product_plus_row>, format, size, inputs, true,
                                 products)
      .worst_error(random_tokens(size.most_tokens, matrices::distinct_inputs));
}

// On an H100: each width of task, with and without clusters, and several tasks for a block.
constexpr matrices::extent direct_extents[] = {{36, 128, 513},    {300, 384, 700},   {2100, 640, 768},
                                               {3100, 256, 1000}, {3600, 256, 1020}, {4200, 256, 1024},
                                               {9000, 1152, 1100}};

}  // namespace

TEST_CASE("direct products in halves and in FP8 match their weights, in every shape") {
  skip_without_gpu();
  using enum tgraph::format_id;
  for (const matrices::extent size : direct_extents) {
    CAPTURE(size.rows, size.columns, size.most_tokens);
    for (const tgraph::format_id format : {f16, bf16})
      CHECK(direct_error(tgraph::prefill_type::automatic, format, size) <= in_kernels::limits.float_product);
    CHECK(direct_error(tgraph::prefill_type::floating_point, fp8, size) <= in_kernels::limits.exact_product);
    CHECK(direct_error(tgraph::prefill_type::automatic, fp8, size) <= 0.15);  // An input's rounding deviates by 2.7%.
    CHECK(direct_error(tgraph::prefill_type::integer, q8_0, size) <= 0.06);
  }
}
TEST_CASE("every format's products match its decoded weights once those are converted to halves") {
  skip_without_gpu();
  for (const tgraph::format_id format : supported_formats) {
    INFO(name_of(format));
    CHECK(direct_error(tgraph::prefill_type::floating_point, format, {1028, 2304, 1300}) <=
          in_kernels::limits.exact_product);
  }
}
TEST_CASE("results that are handed over as halves keep the range of floats") {
  const int width = GENERATE(256, 768, 3072);
  const int count = GENERATE(513, 1100);
  CAPTURE(width, count);
  constexpr int usual = 4;
  constexpr float sizes[] = {1, 1, 0.01F, 100, 3e-5F, 5000, 1e-12F, 1e12F};
  random_numbers random(1);
  std::vector<float> inputs;
  for (const float size : sizes)
    for (int i = 0; i < width; ++i) inputs.push_back(size * random.centred());
  synthetic made;
  made.set("block_count", 2);  // Both layers have the one matrix.
  made.add_floats("inputs.weight", width, inputs);
  made.add_matrix("weights.weight", width, width, tgraph::format_id::f16);
  made.add_floats("table.weight", width, std::vector<float>(inputs.size()));
  rows wanted;
  for (int id = 0; id < std::ssize(sizes); ++id)
    wanted.push_back(reference::row_of(made.file.tensors.at("inputs.weight"), id));
  wanted = reference::multiply(made.file, "weights", reference::multiply(made.file, "weights", wanted));

  tgraph::options settings = sized(count);
  settings.batch = settings.logit_rows = count;
  tgraph::model model = load_fused<in_kernels, matrices::product_plus_row>(made.file, settings);
  std::vector<tgraph::token> tokens = random_tokens(count, usual);
  // No block is repeated; then the first; and then the last too.
  for (const int place : {-1, 0, 131, count - 30, count - 1}) {
    if (place >= 0)
      tokens[place] = usual + static_cast<int>(std::ranges::count_if(tokens, [](int id) { return id >= usual; }));
    rows expected;
    for (const tgraph::token id : tokens) expected.push_back(wanted[id]);
    tgraph::sequence text = model.start();
    CHECK(worst_nmse(feed_showing_all(text, tokens), expected) <= 1e-6);
  }
}
TEST_CASE("FP8 tensor cores are exact for inputs that FP8 holds") {
  // Sums that stayed in the tensor cores would drift over the longer rows.
  const auto size = GENERATE(matrices::extent{3300, 1152, 600}, matrices::extent{132, 14336, 600});
  random_numbers random(1);
  std::vector<float> inputs(matrices::distinct_inputs * size.columns);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = i % size.columns == 0 ? 448 : static_cast<float>(32 * (random.below(29) - 14));
  matrices::product_check check(load_fused<in_kernels, matrices::product_plus_row>, tgraph::format_id::fp8, size,
                                inputs, true);
  for (const int count : {128, 129, 256, 600})
    CHECK(check.worst_error(random_tokens(count, matrices::distinct_inputs)) <= in_kernels::limits.exact_product);
}
TEST_CASE("every format's products in rotated integers match its decoded weights") {
  const auto worst_error = [](tgraph::format_id format, matrices::extent size, float outlier) {
    return direct_error(tgraph::prefill_type::integer, format, size, outlier);
  };
  // Each operand's rounding has a deviation of 0.8%.
  for (const tgraph::format_id format : supported_formats) {
    if (format == tgraph::format_id::fp8) continue;
    INFO(name_of(format));
    const double error = worst_error(format, {300, 768, 600}, 1);
    CHECK(error > in_kernels::limits.exact_product);
    CHECK(error <= 0.06);
  }
  CHECK(worst_error(tgraph::format_id::f16, {33, 37, 513}, 1) <= 0.06);  // Unaligned results fall back to halves.
  CHECK(worst_error(tgraph::format_id::f16, {36, 37, 513}, 1) <= 0.06);
  CHECK(worst_error(tgraph::format_id::q4_k, {17 * 256, 2048, 1100}, 1e4) <= 0.06);  // Blocks take several tasks.
  CHECK(worst_error(tgraph::format_id::q6_k, {40, 70 * 256, 520}, 1) <= 0.06);       // Rows are too long to keep.
}
GPU_TEST_CASE("every format's gathers match its decoded weights") { gathers_match_decoded_weights<TestType>(); }
GPU_TEST_CASE("weights beyond the range of halves stay right") { extreme_weights_stay_right<TestType>(); }
GPU_TEST_CASE("very large and very small activations stay right") { large_activations_stay_right<TestType>(); }
