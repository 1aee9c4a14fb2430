#pragma once

#include <tgraph/plan/stages/attention.hpp>
#include <tgraph/plan/stages/embedding.hpp>
#include <tgraph/plan/stages/experts.hpp>
#include <tgraph/plan/stages/low_rank.hpp>
#include <tgraph/plan/stages/pool.hpp>
#include <tgraph/plan/stages/recurrent.hpp>
#include <tgraph/plan/stages/tap.hpp>
#include <tgraph/webgpu/printers.hpp>

#include <optional>
#include <span>
#include <variant>
#include <vector>

// The families of stages, each with one shader. Their descriptions have no op types, so the shaders are written by
// tgraph::webgpu, and not in each model's file.
namespace tgraph::webgpu::detail {

/// Collects the dispatches of a step.
class schedule;

struct pointwise_stage {
  formula_printer formula;
  std::span<const input_view> inputs;
  output_view y;
  int size;
};

struct rowwise_stage {
  rows_printer compute;
  std::span<const shape> shapes;
  std::span<const input_view> inputs;
  shape result;
  output_view y;
};

struct projection_branch {
  formula_printer epilogue;
  std::span<const matrix_view> matrices;
  std::span<const input_view> extras;
  output_view y;
};

struct projection_stage {
  projection_input input;
  std::vector<projection_branch> branches{};
  const expert_choice* choice = nullptr;
};

using head_step = std::variant<step_parameters<ops::rms_norm>, step_parameters<ops::leading_rms_norm>,
                               step_parameters<ops::any_rope>>;

/// Heads, what is done to each, and where it goes.
struct heads_stage {
  tgraph::shape shape;
  input_view x;
  std::vector<head_step> steps{};
  std::variant<output_view, cache_view> to{};
  int rotation = 1;  ///< After the steps, as in a `cache_view`.
};

struct attention_stage {
  attention_core core;
  heads_stage queries;
  std::vector<heads_stage> stores{};
};

struct convolution_stage : convolution_parameters {
  formula_printer activation;
};

void write(schedule& to, const pointwise_stage& stage);
void write(schedule& to, const rowwise_stage& stage);
void write(schedule& to, const projection_stage& stage);
void write(schedule& to, const heads_stage& stage);
void write(schedule& to, const attention_stage& stage);
void write(schedule& to, const convolution_stage& stage);
void write(schedule& to, const delta_net_parameters& stage);
void write(schedule& to, const parameters<ops::store_state>& stage);
void write(schedule& to, const parameters<ops::route>& stage);
void write(schedule& to, const parameters<ops::embedding>& stage);
void write(schedule& to, const parameters<ops::token_number>& stage);
void write(schedule& to, const parameters<ops::fed_vector>& stage);
void write(schedule& to, const parameters<ops::pool_text>& stage);
void write(schedule& to, const parameters<ops::low_rank_update>& stage);
void write(schedule& to, const parameters<ops::tap>& stage);

}  // namespace tgraph::webgpu::detail
