#include "support/cases/matrices.hpp"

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
TEST_CASE("every format's products in rotated integers match its decoded weights") {
  const loader in_integers = [](const tgraph::checkpoint& file, const tgraph::options& given) {
    tgraph::options wanted = given;
    wanted.batch = wanted.context;
    wanted.prefill_type = tgraph::prefill_type::integer;
    return load_fused<in_kernels, matrices::product_plus_row>(file, wanted);
  };
  const auto worst_error = [&](tgraph::format_id format, matrices::extent size, float outlier) {
    random_numbers random(1);
    std::vector<float> inputs(matrices::distinct_inputs * size.columns);
    for (float& each : inputs) each = 3 + random.centred();  // Their mean must not become a spike.
    inputs[5] = outlier;
    return matrices::product_check(in_integers, format, size, inputs, true)
        .worst_error(random_tokens(size.most_tokens, matrices::distinct_inputs));
  };
  // Each operand's rounding has a deviation of 0.8%.
  for (const tgraph::format_id format : supported_formats) {
    INFO(name_of(format));
    const double error = worst_error(format, {300, 768, 600}, 1);
    CHECK(error > in_kernels::limits.exact_product);
    CHECK(error <= 0.06);
  }
  CHECK(worst_error(tgraph::format_id::f16, {33, 37, 513}, 1) <= 0.06);
  CHECK(worst_error(tgraph::format_id::q4_k, {17 * 256, 2048, 1100}, 1e4) <= 0.06);  // Blocks take several tasks.
  CHECK(worst_error(tgraph::format_id::q6_k, {40, 70 * 256, 520}, 1) <= 0.06);       // Rows are too long to keep.
}
GPU_TEST_CASE("every format's gathers match its decoded weights") { gathers_match_decoded_weights<TestType>(); }
GPU_TEST_CASE("very large and very small activations stay right") { large_activations_stay_right<TestType>(); }
