#pragma once

#include <tgraph/webgpu/executor.hpp>

#include <vector>

#include "webgpu/cache.hpp"
#include "webgpu/pipelines.hpp"
#include "webgpu/shaders/shortlists.hpp"

namespace tgraph::webgpu::detail {

/// Runs a `schedule`, with a pass for each step.
class executor final : public backend {
 public:
  executor(bound_model&& bound, const compiled_program& code, const options& wanted, const adapter_facts& adapter);

  std::span<const float> run(const step& step) override;
  void sample(const step& step, std::span<const sample_plan> samples, std::span<outcome> outcomes) override;
  void time_stages(const step& step, std::span<stage_report> stages) override;

  void map_page(std::size_t entry, int page) override;
  void copy_block(block_kind kind, int from, int to) override { cache_.copy_block(kind, from, to); }
  void transfer(cache_transfer& pass) override { transfer_cache(schedule_.model.cache, cache_, pass); }

  const device_queue& device() const { return device_; }
  const compiled_program& program() const { return schedule_.program; }

 private:
  /// All that decides a step's commands.
  struct signature {
    int tokens = 0;
    int outputs = 0;
    int depth = 0;

    bool operator==(const signature&) const = default;
  };

  grid workgroups_of(const dispatch& each) const;
  owned_commands encode_step();
  void send_step(const step& step);
  void start_step(const step& step);
  void encode_ahead();
  std::span<const float> fetch_logits();

  schedule schedule_;
  device_queue device_;
  device_memory memory_;
  device_cache cache_{device_, schedule_.model, memory_};
  pipelines pipelines_;
  shortlist_sampler samples_;

  signature signature_;
  owned_commands next_;  ///< For another step of that signature.
  std::vector<std::uint32_t> step_words_;
  std::vector<int> page_tables_;
  std::size_t first_changed_ = absent;
  std::size_t end_changed_ = 0;
  std::vector<const float*> embedding_rows_;
  std::vector<float> embeddings_;
  std::vector<float> fed_;
  std::vector<float> hidden_;
  std::vector<float> taps_;
};

}  // namespace tgraph::webgpu::detail
