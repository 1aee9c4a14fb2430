#include <tgraph/cuda/executor/current_gpu.cuh>
#include <tgraph/cuda/executor/device_sampler.cuh>
#include <tgraph/cuda/executor/memory/allocation.cuh>
#include <tgraph/cuda/sampling/sampling.cuh>
#include <tgraph/runtime/model.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <cstring>
#include <vector>

#include "support/random.hpp"

using namespace tgraph;
using namespace tgraph::gpu::detail;

namespace {

/// Has the same logits after every token, and samples from them on the GPU.
class fixed_logits final : public tgraph::detail::backend {
 public:
  int left_to_host = 0;

  explicit fixed_logits(std::vector<float> logits)
      : logits_(std::move(logits)), on_device_(allocate_on_device(logits_.size() * sizeof(float))) {
    report.model = {"fixed", "none", "none", static_cast<int>(logits_.size()), 1, 64, 64, 1};
    report.model.cache_tokens = 64;
    report.model.cached_prefixes = 1;
    const sampler_memory sizes(report.model);
    states_ = allocate_on_device(sizes.device_bytes);
    results_ = allocate_pinned(sizes.host_bytes);
    samples_ = {launch_samples, report.model, address_of(states_.get()), address_of(results_.get())};
    check(cudaMemcpy(on_device_.get(), logits_.data(), logits_.size() * sizeof(float), cudaMemcpyDefault), "copying");
    check(cudaMemset(states_.get(), 0, sizes.device_bytes), "clearing");
    check(cudaDeviceSynchronize(), "clearing");
    std::memset(results_.get(), 0, sizes.host_bytes);
  }

  void sample(const step& /*step*/, std::span<const sample_plan> plans, std::span<outcome> outcomes) override {
    const auto* logits = reinterpret_cast<const float*>(on_device_.get());
    const int ticket = samples_.start(plans, [&](int /*output*/) { return logits; }, {gpu_, stream_.get(), {}, 1});
    for (int i = 0; i < std::ssize(plans); ++i) {
      outcomes[i] = samples_.await(ticket, i, stream_.get());
      if (outcomes[i].id != no_token || !outcomes[i].shortlist.empty()) continue;
      outcomes[i].logits = logits_;
      ++left_to_host;
    }
  }
  std::span<const float> run(const step& /*step*/) override { return logits_; }
  void map_page(std::size_t /*entry*/, int /*page*/) override {}
  void copy_block(block_kind /*kind*/, int /*from*/, int /*to*/) override {}

 private:
  device_limits gpu_ = current_gpu();
  std::vector<float> logits_;
  owned_stream stream_ = make_stream();
  owned_bytes on_device_;
  owned_bytes states_;
  owned_bytes results_;
  device_sampler samples_;
};

/// Its answer depends on every candidate and on their order.
token digest(std::span<const candidate> kept) {
  std::uint32_t hash = 0;
  for (const candidate& each : kept) hash = (hash * 31 + each.id) * 31 + bits_of(each.logit + 0.0F);
  return static_cast<token>(hash / 2);
}

void spare_few(std::span<const token> /*text*/, std::span<std::uint32_t> allowed) {
  for (std::size_t i = 1; i < allowed.size(); ++i) allowed[i] = ~(1U << i % 31);
}

/// Returns how many samples the GPU could not finish.
int check_against_host(const std::vector<float>& logits) {
  try {
    static_cast<void>(current_gpu());
  } catch (const error&) {
    SKIP("there is no usable GPU");
  }
  auto owned = std::make_unique<fixed_logits>(logits);
  const fixed_logits& back_end = *owned;
  model loaded(std::move(owned));
  const std::vector<token> any(11);
  for (const sampling_options& kind :
       {sampling_options{},
        {.temperature = 0.8F, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F},
        {.temperature = 50, .top_k = most_listed},
        {.temperature = 0.01F, .top_k = 10},
        {.temperature = 1, .top_k = 3, .vocabulary = 1000},
        {.temperature = 1},
        {.temperature = 1, .top_p = 0.9F},
        {.temperature = 0.5F, .top_p = 0.5F, .min_p = 0.1F},
        {.temperature = 1, .top_k = 50, .repetition_penalty = 1.5F, .logit_bias = {{0, 3}}, .mask = spare_few},
        {.top_k = 100, .choose = digest}}) {
    sampler on_gpu(kind);
    sampler on_host(kind);
    sequence text = loaded.start();
    const input next{.target = &text, .tokens = any, .outputs = 11, .sampler = &on_gpu};
    CAPTURE(logits.size(), kind.temperature, kind.top_k, kind.top_p);
    loaded.sample(next, [&](int /*input*/, int /*index*/, token id) {
      CHECK(id == on_host.pick(logits, any));
      return true;
    });
  }
  return back_end.left_to_host;
}

std::vector<float> random_logits(int size) {
  testing::random_numbers random(size);
  std::vector<float> logits(size);
  for (float& each : logits) each = random.centred() + random.centred() + random.centred();
  return logits;
}

}  // namespace

TEST_CASE("the GPU samples the host's tokens from a vocabulary of any size") {
  const int unfinished = check_against_host(random_logits(GENERATE(1, 33, 2000, 32'769, 248'320, 300'001)));
  CHECK(unfinished == 0);
}

TEST_CASE("the GPU samples the host's tokens from awkward logits") {
  std::vector<float> logits = random_logits(70'000);
  SECTION("sorted") { std::ranges::sort(logits); }
  SECTION("with ties, and zeros of both signs") {
    for (float& each : logits) each = std::round(each * 64) / 64;
    for (float& each : logits) each = each > 4 ? (each > 4.5F ? -0.0F : 0.0F) : each - 4.5F;
  }
  SECTION("nearly all masked") {
    for (std::size_t id = 0; id < logits.size(); ++id)
      if (id % 9000 != 5) logits[id] = -INFINITY;
  }
  SECTION("with infinities") { logits[777] = logits[60'000] = INFINITY; }
  check_against_host(logits);
}

TEST_CASE("of equal logits, the GPU leaves only the samples without a top k to the host") {
  const int unfinished = check_against_host(std::vector<float>(70'000, 1.5F));
  CHECK(unfinished == 3 * 11);
}
