#include "webgpu/executor.hpp"

#include <tgraph/base/clock.hpp>

#include <algorithm>
#include <bit>
#include <cstring>

namespace tgraph::webgpu::detail {
namespace {

void refuse_cuda_options(const options& wanted) {
  require(wanted.lowering == lowering::automatic && wanted.target.empty() && wanted.stream == nullptr &&
              !wanted.allocator && wanted.weights_from == nullptr,
          "the options \"lowering\", \"target\", \"stream\", \"allocator\" and \"weights_from\" are for CUDA, but "
          "WebGPU was asked for");
}

}  // namespace

executor::executor(bound_model&& bound, const compiled_program& code, const options& wanted,
                   const adapter_facts& adapter)
    : schedule_(std::move(bound), code, adapter),
      device_(adapter),
      memory_(device_, schedule_, wanted),
      pipelines_(device_, schedule_.dispatches, memory_.buffers()),
      step_words_(schedule_.first_page_table()),
      page_tables_(cache_sizes(schedule_.model.info).table_entries()),
      embedding_rows_(schedule_.model.info.batch),
      embeddings_(schedule_.model.embedding_floats()),
      fed_(schedule_.model.fed_floats()),
      hidden_(schedule_.model.hidden_floats()),
      taps_(schedule_.model.tap_floats()) {
  embedding_rows = embedding_rows_;
  embeddings = embeddings_;
  fed = fed_;
  hidden = hidden_;
  taps = taps_;
  report = schedule_.report;
  token_limit = schedule_.model.token_limit;
  look_up = schedule_.model.look_up;
  schedule_.model.storage.clear();
}

void executor::map_page(std::size_t entry, int page) {
  page_tables_[entry] = page;
  first_changed_ = lesser(first_changed_, entry);
  end_changed_ = greater(end_changed_, entry + 1);
}

grid executor::workgroups_of(const dispatch& each) const {
  const auto [tokens, outputs, depth] = signature_;
  const bool is_sampling = &each == &schedule_.dispatches.back();
  const bool is_idle =
      each.kind == none ? is_sampling || outputs == tokens || outputs == 0 : each.is_in_head && outputs == 0;
  return is_idle ? grid{0} : each.workgroups({each.is_in_head ? outputs : tokens, depth});
}

owned_commands executor::encode_step() {
  owned_encoder encoder = device_.encode();
  pipelines_.encode(encoder.get(), [this](const dispatch& each) { return workgroups_of(each); });
  return device_.finish(std::move(encoder));
}

/// See `shader::use_rows`.
void executor::send_step(const step& step) {
  constexpr std::size_t row_words = sizeof(step_row) / 4;
  const bound_model& model = schedule_.model;
  step_words_[0] = step.rows.size();
  step_words_[1] = step.outputs.size();
  std::memcpy(&step_words_[4], step.rows.data(), step.rows.size_bytes());
  std::size_t end = 4 + row_words * step.rows.size();
  for (const int output : step.outputs)
    std::memcpy(&step_words_[std::exchange(end, end + row_words)], &step.rows[output], sizeof(step_row));
  for (const int output : step.outputs) step_words_[end++] = output;
  memory_.send(step_buffer, std::span(step_words_).first(end));

  if (first_changed_ < end_changed_)
    memory_.send(step_buffer, std::span(page_tables_).subspan(first_changed_, end_changed_ - first_changed_),
                 4 * (schedule_.first_page_table() + first_changed_));
  first_changed_ = absent;
  end_changed_ = 0;
  const auto embedded = std::ranges::count_if(step.rows, [](const step_row& row) { return row.token < 0; });
  memory_.send(embedding_rows_buffer, embeddings.first(embedded * model.info.embedding_size));
  memory_.send(fed_buffer, fed.first(step.rows.size() * model.fed_size));
}

void executor::start_step(const step& step) {
  unsigned depth = 256;
  for (const step_row& row : step.rows) depth = greater(depth, std::bit_ceil(row.index + 1U));
  const signature own{static_cast<int>(step.rows.size()), static_cast<int>(step.outputs.size()),
                      static_cast<int>(depth)};
  if (std::exchange(signature_, own) != own) next_.reset();
  send_step(step);
  device_.submit(next_ ? std::move(next_) : encode_step());
  encode_ahead();
  const auto fetch_rows = [&](int buffer, std::vector<float>& to, int size) {
    const std::size_t bytes = sizeof(float) * own.tokens * size;
    if (size > 0) std::memcpy(to.data(), memory_.fetch(device_.encode(), buffer, bytes), bytes);
  };
  fetch_rows(hidden_buffer, hidden_, report.model.hidden_size);
  fetch_rows(taps_buffer, taps_, report.model.tap_size);
}

/// Commands serve only once, and take a tenth of a short step to encode. The next step is usually alike.
void executor::encode_ahead() {
  if (signature_.outputs == signature_.tokens) next_ = encode_step();
}

std::span<const float> executor::fetch_logits() {
  const std::size_t count = std::size_t{1} * signature_.outputs * report.model.vocabulary;
  return {reinterpret_cast<const float*>(memory_.fetch(device_.encode(), logits_buffer, sizeof(float) * count)), count};
}

std::span<const float> executor::run(const step& step) {
  start_step(step);
  return fetch_logits();
}

void executor::sample(const step& step, std::span<const sample_plan> samples, std::span<outcome> outcomes) {
  if (std::ranges::none_of(samples, shortlist_sampler::can_make)) return backend::sample(step, samples, outcomes);
  start_step(step);
  if (step.finish_masks) step.finish_masks();
  memory_.send(samples_buffer, samples_.encode(samples));
  owned_encoder encoder = device_.encode();
  pipelines_.encode(encoder.get(), [&](const dispatch& each) {
    return grid{&each == &schedule_.dispatches.back() ? signature_.outputs : 0};
  });
  using shortlist = shortlist_sampler::shortlist;
  const auto* found = reinterpret_cast<const shortlist*>(
      memory_.fetch(std::move(encoder), shortlists_buffer, sizeof(shortlist) * samples.size()));
  for (int output = 0; output < std::ssize(samples); ++output)
    samples_.finish(output, samples[output], found[output], outcomes[output]);

  const auto needs_host = [](const outcome& one) { return one.id == no_token && one.shortlist.empty(); };
  if (std::ranges::none_of(outcomes, needs_host)) return;
  const std::span<const float> logits = fetch_logits();
  const std::size_t size = report.model.vocabulary;
  for (std::size_t i = 0; i < outcomes.size(); ++i)
    if (needs_host(outcomes[i])) outcomes[i].logits = logits.subspan(i * size, size);
}

/// By the host's clock, with each stage's dispatches of all layers as a pass of their own.
void executor::time_stages(const step& step, std::span<stage_report> stages) {
  run(step);
  const auto time_of = [&](int kind) {
    owned_encoder encoder = device_.encode();
    pipelines_.encode(encoder.get(),
                      [&](const dispatch& each) { return each.kind == kind ? workgroups_of(each) : grid{0}; });
    owned_commands commands = device_.finish(std::move(encoder));
    const double start = microseconds_now();
    device_.submit(std::move(commands));
    memory_.wait();
    return microseconds_now() - start;
  };
  const int count = static_cast<int>(stages.size());
  const double idle = lesser(time_of(count), time_of(count));
  for (int kind = 0; kind < count; ++kind) stages[kind].microseconds += greater(0.0, time_of(kind) - idle);
}

std::unique_ptr<backend> make_executor(bound_model&& bound, const compiled_program& code, const options& wanted) {
  refuse_cuda_options(wanted);
  return std::make_unique<executor>(std::move(bound), code, wanted, find_adapter());
}

plan_report describe_executor(bound_model&& bound, const compiled_program& code, const options& wanted) {
  refuse_cuda_options(wanted);
  return schedule(std::move(bound), code, find_adapter()).report;
}

}  // namespace tgraph::webgpu::detail
