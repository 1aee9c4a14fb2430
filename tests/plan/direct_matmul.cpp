// Which long matmuls read their weights directly, and that those fit every generation of GPU.
#include <tgraph/cuda/records.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <optional>
#include <vector>

#include "support/random.hpp"

namespace direct_matmul_tests {

using namespace tgraph;
using namespace tgraph::gpu::detail;

struct situation {
  format_id format;
  prefill_type products = prefill_type::automatic;
  bool is_normed = true;
  const char* target = "sm_90";
  int rows = 4096;
  int columns = 1024;
  int experts = 1;
};

inline projection_record<ops::matmul> planned(const situation& given) {
  static constexpr float gain = 1;
  parameters<ops::matmul> stage;
  stage.input = {.x = {}, .gain = given.is_normed ? &gain : nullptr, .epsilon = 0, .columns = given.columns};
  stage.matrices[0] = {nullptr, nullptr, given.rows, stage.input.columns, given.format};
  stage.outputs[0] = {nullptr, given.rows, false};
  const device_limits gpu = limits_of_target(given.target);
  stage_needs needs{{gpu, 4096, false, 1 << 20}};
  needs.prefill_type = given.products;
  projection_record<ops::matmul> made(stage, needs);
  direct_matmul::choose(made, needs, given.experts);
  return made;
}

/// Nothing if the weights are unpacked in registers.
inline std::optional<element_type> elements_of(const situation& given, int tokens = 4096) {
  const auto stage = planned(given);
  return stage.is_direct(tokens) ? std::optional(stage.direct_elements) : std::nullopt;
}

TEST_CASE("integers are the default only for coarse weights after a norm, when they are worth converting") {
  using enum format_id;
  for (const format_id format : {iq2_s, q4_k, q5_1, q6_k}) CHECK(elements_of({format}) == element_type::integers);
  CHECK_FALSE(elements_of({q8_0}));
  CHECK_FALSE(elements_of({q4_k}, 256));
  CHECK_FALSE(elements_of({.format = q4_k, .is_normed = false}));
  CHECK_FALSE(elements_of({q4_k, prefill_type::floating_point}));
  CHECK(elements_of({f16, prefill_type::integer, false}) == element_type::integers);
  CHECK(elements_of({.format = q4_k, .experts = 8}) == element_type::integers);
  CHECK_FALSE(elements_of({.format = q4_k, .experts = 16}));
}

TEST_CASE("floats meet the tensor cores of their own type, where the GPU has those") {
  using enum format_id;
  for (const format_id format : {f16, bf16}) CHECK(elements_of({format}) == element_type::halves);
  for (const char* target : {"sm_89", "sm_90", "sm_120"})
    CHECK(elements_of({.format = fp8, .target = target}) == element_type::e4m3);
  CHECK_FALSE(elements_of({.format = fp8, .target = "sm_86"}));
  CHECK_FALSE(elements_of({fp8, prefill_type::floating_point}));
  CHECK(elements_of({f16}, 200) == element_type::halves);
  CHECK_FALSE(elements_of({.format = f16, .rows = 512}, 512));
  CHECK_FALSE(elements_of({f32}));
  CHECK_FALSE(elements_of({.format = f16, .rows = 4095}));
}

TEST_CASE("weights with long rows become halves for the longest steps, where there is wgmma") {
  situation down{.format = format_id::q4_k, .is_normed = false, .rows = 1024, .columns = 4096};
  CHECK(elements_of(down) == element_type::halves);
  CHECK(direct_matmul::converted_bytes(planned(down)) == 2 * 1024 * 4096);
  CHECK_FALSE(elements_of(down, 1024));
  CHECK(elements_of({.format = format_id::q8_0, .rows = 4096, .columns = 4096}) == element_type::halves);
  down.target = "sm_80";
  CHECK_FALSE(elements_of(down));
}

TEST_CASE("a direct matmul's tasks cover its panels, and its ring fits") {
  const std::string target = concatenate("sm_", GENERATE(from_range(generations)).capability);
  const device_limits gpu = limits_of_target(target);
  testing::random_numbers random(gpu.capability);
  for (int trial = 0; trial < 200; ++trial) {
    const auto stage =
        planned({.format = format_id::f16, .target = target.c_str(), .rows = 4 * (1 + random.below(8000))});
    const bool is_halved = gpu.has_wgmma && stage.units % 16 == 0;
    const direct_matmul plan(stage, 1 + random.below(50), trial % 4 == 0, gpu,
                             is_halved ? result_form::halves : result_form::floats);
    REQUIRE((plan.row_blocks * plan.panels >= stage.units && (plan.row_blocks - 1) * plan.panels < stage.units));
    REQUIRE((plan.buffers >= 2 && plan.shared_bytes <= gpu.shared_bytes));
    REQUIRE(plan.token_blocks % plan.cluster == 0);
    REQUIRE((!is_halved || plan.panels % halved_results::line_units == 0));

    std::vector<int> visits(std::size_t{1} * plan.token_blocks * stage.units);
    bool do_clusters_share_rows = true;
    for (int task = 0; task < plan.tasks(); ++task) {
      const auto [tokens, rows] = plan.place_of(task, direct_matmul::band_blocks);
      do_clusters_share_rows &= rows == plan.place_of(task - task % plan.cluster, direct_matmul::band_blocks).row_block;
      for (int place = rows * plan.panels; place < lesser((rows + 1) * plan.panels, stage.units); ++place)
        ++visits.at(tokens * stage.units + plan.unit_at(place));
    }
    REQUIRE(do_clusters_share_rows);
    REQUIRE(std::ranges::count(visits, 1) == std::ssize(visits));
  }
}

TEST_CASE("halved results stay within the place of their floats") {
  CHECK_FALSE(halved_results::fits(2048, 1000));
  CHECK_FALSE(halved_results::fits(100, 256));
  for (const int tokens : {513, 700, 2048})
    for (const int tiles : {1, 3, 12}) {
      const int columns = tiles * formats::tile_columns;
      REQUIRE(halved_results::fits(tokens, columns));
      std::vector<float> floats(std::size_t{1} * tokens * columns);
      const halved_results place(floats.data(), tokens, tiles);
      const std::ptrdiff_t narrowest_tasks = columns / 64;
      CHECK(place.largest - floats.data() + narrowest_tasks * place.input.rows <= std::ssize(floats));
    }
}

}  // namespace direct_matmul_tests
