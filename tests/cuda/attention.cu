#include "support/cases/attention.hpp"

#include "back_ends.cuh"
#include "support/cases/sparse_attention.hpp"

using namespace tgraph::testing;

GPU_TEST_CASE("attention follows its settings") { attention_follows_its_settings<TestType>(); }
GPU_TEST_CASE("attention's sums do not overflow") { attention_sums_do_not_overflow<TestType>(); }
GPU_TEST_CASE("attention ignores the cells that it cannot see") { attention_ignores_hidden_cells<TestType>(); }
GPU_TEST_CASE("sparse attention sees the best blocks") { sparse::attends_to_the_best_blocks<TestType>(); }
