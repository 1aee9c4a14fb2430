#include "back_end.hpp"
#include "support/cases/attention.hpp"
#include "support/cases/llama.hpp"
#include "support/cases/matrices.hpp"
#include "support/cases/random_graphs.hpp"
#include "support/cases/sequences.hpp"
#include "support/cases/small_ops.hpp"

using namespace tgraph::testing;

TEST_CASE("every format's products match its decoded weights") {
  skip_without_real_gpu();
  products_match_decoded_weights<webgpu_back_end>();
}
TEST_CASE("every format's gathers match its decoded weights") {
  skip_without_real_gpu();
  gathers_match_decoded_weights<webgpu_back_end>();
}
TEST_CASE("very large and very small activations stay right") {
  skip_without_real_gpu();
  large_activations_stay_right<webgpu_back_end>();
}

TEST_CASE("llama matches the reference at awkward shapes") {
  skip_without_real_gpu();
  llama_matches_at_awkward_shapes<webgpu_back_end>();
}
TEST_CASE("llama matches the reference past position 1000") {
  skip_without_real_gpu();
  llama_matches_at_depth<webgpu_back_end>();
}
TEST_CASE("llama matches the reference after truncation") { llama_matches_after_truncation<webgpu_back_end>(); }
TEST_CASE("interleaved sequences stay apart") { interleaved_sequences_stay_apart<webgpu_back_end>(); }
TEST_CASE("the same calls give the same bits") {
  skip_without_real_gpu();
  same_calls_give_same_bits<webgpu_back_end>();
}

TEST_CASE("sequences that share steps match their solo runs") { sequences_share_steps<webgpu_back_end>(); }
TEST_CASE("a fork goes its own way without reprocessing") { forks_go_their_own_way<webgpu_back_end>(); }
TEST_CASE("embeddings stand for tokens") { embeddings_stand_for_tokens<webgpu_back_end>(); }
TEST_CASE("a quantised cache stays close to the reference") {
  skip_without_real_gpu();
  small_cache_stays_close<webgpu_back_end>();
}

TEST_CASE("attention follows its settings") {
  skip_without_real_gpu();
  attention_follows_its_settings<webgpu_back_end>();
}
TEST_CASE("attention's sums do not overflow") { attention_sums_do_not_overflow<webgpu_back_end>(); }
TEST_CASE("attention ignores the cells that it cannot see") { attention_ignores_hidden_cells<webgpu_back_end>(); }

TEST_CASE("row-wise ops and views run in a graph") { small_ops_run_in_a_graph<webgpu_back_end>(); }

TEST_CASE("random graphs agree fused and unfused") {
  skip_without_real_gpu();
  random_graph_matches_unfused<webgpu_back_end, 1>();
  random_graph_matches_unfused<webgpu_back_end, 2>();
}
