#pragma once

#include <tgraph/models/nextn.hpp>

#include "gpu_entries.cuh"
#include "shared_stages.cuh"

namespace tgraph::gpu::detail {

using head_with_experts = stock_decoding<models::nextn<models::qwen35moe>>::stages;
using any_head = decltype(step_kernel_ops(head_with_experts{}, type_list<gated_projection>{}));

/// One kernel serves the heads with and without experts.
template <class Trunk> struct step_kernel_of<models::nextn<Trunk>> {
  using stages = any_head;
};

}  // namespace tgraph::gpu::detail
