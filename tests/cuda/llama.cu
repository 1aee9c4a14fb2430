#include "support/cases/llama.hpp"

#include "back_ends.cuh"
#include "support/cases/sequences.hpp"

using namespace tgraph::testing;

GPU_TEST_CASE("llama matches the reference at awkward shapes") { llama_matches_at_awkward_shapes<TestType>(); }
GPU_TEST_CASE("llama matches the reference past position 1000") { llama_matches_at_depth<TestType>(); }
GPU_TEST_CASE("llama matches the reference after truncation") { llama_matches_after_truncation<TestType>(); }
GPU_TEST_CASE("interleaved sequences stay apart") { interleaved_sequences_stay_apart<TestType>(); }
GPU_TEST_CASE("the same calls give the same bits") { same_calls_give_same_bits<TestType>(); }

GPU_TEST_CASE("sequences that share steps match their solo runs") { sequences_share_steps<TestType>(); }
GPU_TEST_CASE("a fork goes its own way without reprocessing") { forks_go_their_own_way<TestType>(); }
GPU_TEST_CASE("embeddings stand for tokens") { embeddings_stand_for_tokens<TestType>(); }
GPU_TEST_CASE("a quantised cache stays close to the reference") { small_cache_stays_close<TestType>(); }
