#include "support/cases/random_graphs.hpp"

#include "back_ends.cuh"

using namespace tgraph::testing;

GPU_TEST_CASE("a random graph agrees fused and unfused") { random_graph_matches_unfused<TestType, 1>(); }
