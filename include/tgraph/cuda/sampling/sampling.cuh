#pragma once

#include <tgraph/cuda/executor/device_sampler.cuh>

namespace tgraph::gpu::detail {

TGRAPH_COMPILED_ONCE void launch_samples(const sample_batch& batch, const extras_batch& extras, const launcher& launch);

}  // namespace tgraph::gpu::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cuda/sampling/sampling.ipp>
#endif
