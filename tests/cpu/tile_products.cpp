#include <tgraph/cpu/attention/kernels.hpp>

#include <cmath>
#include <vector>

#include "support/instruction_sets.hpp"
#include "support/synthetic.hpp"

using namespace tgraph;
using namespace tgraph::testing;
using namespace tgraph::cpu::detail;

TEST_CASE("every instruction set scores and mixes a tile") {
  const instruction_set set = each_instruction_set();
  constexpr int heads = 7;
  constexpr int positions = 13;
  for (const int size : {8, 40, 128}) {
    CAPTURE(set, size);
    synthetic made;
    made.add_random("cells", size, positions, format_id::f16);
    made.add_random("queries", heads * size, 1);
    const stored_tensor& stored = made.file.tensors.at("cells");
    const std::vector<float> queries = decoded_row(made.file.tensors.at("queries"));
    const tile_cells cells{stored.row(0), stored.row_bytes(), positions, size};
    const tile_kernels kernels = tile_kernels_for<formats::f16>(size, size, set);
    tile_scores scores[heads];
    std::vector<float> sums(queries.size(), 1);
    kernels.score(cells, heads, queries.data(), scores);
    kernels.mix(cells, heads, scores, sums.data());

    std::vector<double> wanted(queries.size(), 1);
    for (int n = 0; n < positions; ++n)
      for (int head = 0; head < heads; ++head) {
        const std::vector<float> cell = decoded_row(stored, n);
        double score = 0;
        for (int i = 0; i < size; ++i) score += double{cell[i]} * queries[head * size + i];
        CHECK(std::abs(scores[head][n] - score) <= 1e-5);
        for (int i = 0; i < size; ++i) wanted[head * size + i] += score * cell[i];
      }
    for (std::size_t i = 0; i < sums.size(); ++i) CHECK(std::abs(sums[i] - wanted[i]) <= 1e-4);
  }
}

TEST_CASE("weights are exponentials, to a float's precision") {
  const tile_kernels kernels = tile_kernels_for<formats::f16>(16, 16, each_instruction_set());
  const auto score = [](int tile, int n) { return static_cast<float>(tile * tile_positions + n) * -0.0099F; };
  double worst = 0;
  for (int tile = 0; tile < 500; ++tile) {
    tile_scores weights;
    for (int n = 0; n < tile_positions; ++n) weights[n] = score(tile, n);
    kernels.weigh(weights, 0);
    for (int n = 0; n < tile_positions; ++n)
      worst = std::max(worst, std::abs(weights[n] / std::exp(double{score(tile, n)}) - 1));
  }
  CHECK(worst <= 2e-7);

  tile_scores extremes = {-INFINITY, -1e30F, NAN};
  CHECK(std::isnan(kernels.weigh(extremes, 0)));
  CHECK(extremes[0] < 1e-34F);
  CHECK(extremes[1] < 1e-34F);
  CHECK(extremes[3] == 1);
}
