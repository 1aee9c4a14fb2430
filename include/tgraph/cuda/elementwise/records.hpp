#pragma once

#include <tgraph/cuda/executor/record.hpp>
#include <tgraph/plan/stages/embedding.hpp>
#include <tgraph/plan/stages/own_kernel.hpp>
#include <tgraph/plan/stages/pointwise.hpp>
#include <tgraph/plan/stages/pool.hpp>
#include <tgraph/plan/stages/rowwise.hpp>
#include <tgraph/plan/stages/tap.hpp>

namespace tgraph::gpu::detail {

template <operation Op>
  requires std::derived_from<Op, pointwise> || std::same_as<Op, ops::embedding> || std::same_as<Op, ops::fed_vector> ||
           std::same_as<Op, ops::position_embedding> || std::same_as<Op, ops::token_number> ||
           std::same_as<Op, ops::tap>
struct record<Op> : plain_record<Op> {
  using plain_record<Op>::plain_record;
};

template <operation Op>
  requires std::derived_from<Op, makes_rows>
struct record<Op> : parameters<Op> {
  record(const stage_operands& operands, stage_needs& needs) : parameters<Op>(operands) {
    needs.share_memory([](int /*tokens*/) { return block_warps * int{sizeof(float)}; });
  }
};

template <operation Op>
  requires std::derived_from<Op, own_kernel> || std::same_as<Op, ops::pool_text>
struct record<Op> : plain_record<Op>, kernel_boundary {
  using plain_record<Op>::plain_record;
};

}  // namespace tgraph::gpu::detail
