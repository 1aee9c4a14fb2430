#include "support/cases/small_ops.hpp"

#include "back_ends.cuh"

using namespace tgraph::testing;

GPU_TEST_CASE("row-wise ops and views run in a graph") { small_ops_run_in_a_graph<TestType>(); }
