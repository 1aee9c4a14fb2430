#include "support/cases/llama.hpp"

#include "back_ends.cuh"

using namespace tgraph::testing;

GPU_TEST_CASE("llama matches the reference at awkward shapes") { llama_matches_at_awkward_shapes<TestType>(); }
GPU_TEST_CASE("llama matches the reference past position 1000") { llama_matches_at_depth<TestType>(); }
GPU_TEST_CASE("llama matches the reference after truncation") { llama_matches_after_truncation<TestType>(); }
GPU_TEST_CASE("interleaved sequences stay apart") { interleaved_sequences_stay_apart<TestType>(); }
GPU_TEST_CASE("the same calls give the same bits") { same_calls_give_same_bits<TestType>(); }
