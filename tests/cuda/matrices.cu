#include "support/cases/matrices.hpp"

#include "back_ends.cuh"

using namespace tgraph::testing;

GPU_TEST_CASE("every format's products match its decoded weights") { products_match_decoded_weights<TestType>(); }
GPU_TEST_CASE("every format's gathers match its decoded weights") { gathers_match_decoded_weights<TestType>(); }
GPU_TEST_CASE("very large and very small activations stay right") { large_activations_stay_right<TestType>(); }
