#include "back_end.hpp"
#include "support/cases/attention.hpp"
#include "support/cases/llama.hpp"
#include "support/cases/matrices.hpp"
#include "support/cases/random_graphs.hpp"
#include "support/cases/sequences.hpp"
#include "support/cases/small_ops.hpp"

using namespace tgraph::testing;

TEST_CASE("every format's products match its decoded weights") { products_match_decoded_weights<cpu_back_end>(); }
TEST_CASE("every format's gathers match its decoded weights") { gathers_match_decoded_weights<cpu_back_end>(); }
TEST_CASE("very large and very small activations stay right") { large_activations_stay_right<cpu_back_end>(); }

TEST_CASE("llama matches the reference at awkward shapes") { llama_matches_at_awkward_shapes<cpu_back_end>(); }
TEST_CASE("llama matches the reference past position 1000") { llama_matches_at_depth<cpu_back_end>(); }
TEST_CASE("llama matches the reference after truncation") { llama_matches_after_truncation<cpu_back_end>(); }
TEST_CASE("interleaved sequences stay apart") { interleaved_sequences_stay_apart<cpu_back_end>(); }
TEST_CASE("the same calls give the same bits") { same_calls_give_same_bits<cpu_back_end>(); }

TEST_CASE("sequences that share steps match their solo runs") { sequences_share_steps<cpu_back_end>(); }
TEST_CASE("a fork goes its own way without reprocessing") { forks_go_their_own_way<cpu_back_end>(); }
TEST_CASE("embeddings stand for tokens") { embeddings_stand_for_tokens<cpu_back_end>(); }
TEST_CASE("a quantised cache stays close to the reference") { small_cache_stays_close<cpu_back_end>(); }

TEST_CASE("attention follows its settings") { attention_follows_its_settings<cpu_back_end>(); }
TEST_CASE("attention's sums do not overflow") { attention_sums_do_not_overflow<cpu_back_end>(); }
TEST_CASE("attention ignores the cells that it cannot see") { attention_ignores_hidden_cells<cpu_back_end>(); }

TEST_CASE("row-wise ops and views run in a graph") { small_ops_run_in_a_graph<cpu_back_end>(); }

TEST_CASE("random graphs agree fused and unfused") {
  random_graph_matches_unfused<cpu_back_end, 1>();
  random_graph_matches_unfused<cpu_back_end, 2>();
  random_graph_matches_unfused<cpu_back_end, 3>();
  random_graph_matches_unfused<cpu_back_end, 4>();
  random_graph_matches_unfused<cpu_back_end, 5>();
  random_graph_matches_unfused<cpu_back_end, 6>();
}

TEST_CASE("the number of threads does not change the bits") {
  const auto check = [](loader load, const tgraph::checkpoint& file) {
    const auto run = [&](int threads) {
      tgraph::sequence text = load(file, {.context = 24, .threads = threads}).start();
      return feed_in_chunks(text, random_tokens(24, 101), {1, 3, 20});
    };
    const observed alone = run(1);
    CHECK((run(2) == alone));
    CHECK((run(5) == alone));
  };
  check(tgraph::cpu::load<tgraph::models::llama>, synthetic_llama(llamas::in_every_format()).file);
  check(tgraph::cpu::load<tgraph::models::llama>, synthetic_llama({.key_heads = 3, .group = 3, .width = 37}).file);
  check(tgraph::cpu::load<random_graph<1>, tgraph::rules::unfused>, random_graph_weights(8, 3, 101));
}
