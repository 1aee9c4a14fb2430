#include <tgraph/split/load.hpp>
#include <tgraph/tgraph.hpp>

#include <catch2/catch_test_macros.hpp>

#include "support/errors.hpp"
#include "support/logits.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

/// A layer that knows nothing of devices. Its attention and its feed-forward share one all-reduce.
struct side_by_side : models::decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    const auto h = norm(g, x, "attn_norm");
    return x + attend(g, project_heads(g, "attn_q", h), project_heads(g, "attn_k", h), project_heads(g, "attn_v", h)) +
           feed_forward(g, h);
  }
};

struct with_mirrored_attention : side_by_side {
  static constexpr auto tensor_parallel =
      std::to_array<placement>({{"ffn_gate", split::rows}, {"ffn_up", split::rows}, {"ffn_down", split::columns}});
};

struct with_sinks_and_expert_biases : models::decoder {
  static constexpr tensor layer(builder& g, tensor x) {
    x = x + attend(g, project_heads(g, "attn_q", x), project_heads(g, "attn_k", x), project_heads(g, "attn_v", x),
                   {.sinks = g.vector("sinks")});
    const auto [chosen, weights] = route(g.matrix("router") * x, g.literal(2));
    const auto inner = silu(expert_matmul(g.experts("up"), chosen, x));
    return x + weighted_sum(weights, expert_matmul(g.experts("down"), chosen, inner) +
                                         gather_rows(g.vector("down_biases"), chosen));
  }

  static constexpr auto tensor_parallel = extend(
      decoder::tensor_parallel,
      {{"sinks", split::columns, key_heads}, {"up", split::rows, "experts"}, {"down", split::columns, "experts"}});
};

rows run(model loaded) {
  sequence text = loaded.start();
  rows seen;
  for (const auto& [position, logits] : feed_showing_all(text, random_tokens(20, 101))) seen.push_back(logits);
  return seen;
}

double worst(const rows& got, const rows& wanted) {
  double found = got.size() == wanted.size() ? 0 : infinitely_wrong;
  for (std::size_t i = 0; i < got.size(); ++i) found = std::max(found, nmse(got[i], wanted.at(i)));
  return found;
}

/// Fails once when told to.
class flaky final : public communicator {
 public:
  explicit flaky(std::shared_ptr<communicator> real) : communicator(real->rank, real->size), real_(std::move(real)) {}

  void all_reduce(const float* x, float* y, std::size_t count, gpu::stream stream) override {
    require(--calls_left != 0, "the cable is loose");
    real_->all_reduce(x, y, count, stream);
  }
  void abandon() noexcept override { real_->abandon(); }
  void recover() noexcept override { real_->recover(); }

  int calls_left = -1;

 private:
  std::shared_ptr<communicator> real_;
};

}  // namespace

TEST_CASE("a layer of one's own splits, whole or with a block mirrored") {
  const checkpoint file = synthetic_llama({.has_biases = true}).file;
  const rows wanted = run(cpu::load<side_by_side>(file, {.threads = 1}));
  options split{.threads = 4, .split = {1, 2}};
  CHECK(worst(run(cpu::load_split<side_by_side>(file, split)), wanted) <= 1e-7);
  CHECK(worst(run(cpu::load_split<with_mirrored_attention>(file, split)), wanted) <= 1e-7);
  const plan_report plan = cpu::describe_split<with_mirrored_attention>(file, split);
  CHECK(plan.ranks.at(0).memory.cache == cpu::describe<side_by_side>(file).memory.cache);
  split.split_mode = split_mode::layer;
  CHECK(run(cpu::load_split<side_by_side>(file, split)) == wanted);
  check_error([&] { cpu::load<side_by_side>(file, split); }, {"load_split"});
}

TEST_CASE("sinks go with their heads, and an expert's bias counts once") {
  synthetic made = synthetic_llama();
  made.add_random("sinks.weight", 4, 1);
  made.add_matrix("router.weight", 64, 3);
  made.add_random("down_biases.weight", 64, 3);
  for (const char* name : {"up.weight", "down.weight"}) {
    made.add_matrix(name, 64, 3 * 64);
    made.file.tensors.at(name).extents = {64, 64, 3, 1};
  }
  for (const auto& [name, tensor] :
       checkpoint(made.file).tensors)  // Layers that share a tensor cannot rotate its cuts.
    if (!name.starts_with("blk."))
      for (const char* layer : {"blk.0.", "blk.1."}) made.file.tensors[layer + name] = tensor;

  using architecture = with_sinks_and_expert_biases;
  const rows wanted = run(cpu::load<architecture>(made.file, {.threads = 1}));
  for (const std::vector<double>& shares : {std::vector{1.0, 1.0}, std::vector{1.0, 1.0, 1.0}}) {
    const model loaded = cpu::load_split<architecture>(made.file, {.threads = 3, .split = shares});
    CHECK(worst(run(loaded), wanted) <= 1e-7);
    CHECK(std::ranges::count(loaded.plan().stages, "all_reduce", &stage_report::name) == 1 + 2);
  }
}

TEST_CASE("a rank that fails stops the others, and the next step works") {
  const checkpoint file = synthetic_llama().file;
  options wanted{.threads = 3, .ranks = cpu::thread_communicator::make(3)};
  const auto last = std::make_shared<flaky>(wanted.ranks[2]);
  wanted.ranks[2] = last;
  const model loaded = cpu::load_split<side_by_side>(file, wanted);
  const rows before = run(loaded);
  for (const int call : {1, 2, 4}) {
    last->calls_left = call;
    check_error([&] { run(loaded); }, {"the cable is loose"});
    CHECK(run(loaded) == before);
  }
}

TEST_CASE("a rank that never comes is an error within the time limit") {
  const options alone{.threads = 1, .ranks = {cpu::thread_communicator::make(2, 0.05)[0]}};
  check_error([&] { run(cpu::load_split<side_by_side>(synthetic_llama().file, alone)); },
              {"did not answer within 0.05"});
}
