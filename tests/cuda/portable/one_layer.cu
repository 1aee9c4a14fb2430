// Compiled for sm_80 and never run: every kernel of a model has to build without Hopper's instructions.
#ifndef TGRAPH_FORMATS
#define TGRAPH_FORMATS q4_k, f16
#endif

#include <tgraph/cuda/load.cuh>
#include <tgraph/models/qwen35.hpp>

template tgraph::model tgraph::gpu::load<tgraph::models::qwen35moe>(const checkpoint&, const options&);
