#pragma once

// Everything needed to write a model and run it on the CPU. <tgraph/tgraph.cuh> adds the GPU.

// These report misuse. Coming first keeps the compiler's "included from" lines few.
#include <tgraph/graph/builder.hpp>
#include <tgraph/graph/trace.hpp>
#include <tgraph/plan/program.hpp>

#include <tgraph/base/error.hpp>
#include <tgraph/models/decoder.hpp>
#include <tgraph/models/packed.hpp>
#include <tgraph/models/tapped.hpp>
#include <tgraph/ops/activations.hpp>
#include <tgraph/ops/attention.hpp>
#include <tgraph/ops/embedding.hpp>
#include <tgraph/ops/experts.hpp>
#include <tgraph/ops/head_matmul.hpp>
#include <tgraph/ops/heads.hpp>
#include <tgraph/ops/hyper_connections.hpp>
#include <tgraph/ops/matmul.hpp>
#include <tgraph/ops/norm.hpp>
#include <tgraph/ops/own_kernel.hpp>
#include <tgraph/ops/pass_on.hpp>
#include <tgraph/ops/pointwise.hpp>
#include <tgraph/ops/pool.hpp>
#include <tgraph/ops/recurrent.hpp>
#include <tgraph/ops/rope.hpp>
#include <tgraph/ops/rowwise.hpp>
#include <tgraph/ops/sparse_attention.hpp>
#include <tgraph/ops/tap.hpp>
#include <tgraph/ops/views.hpp>
#include <tgraph/runtime/load.hpp>
#include <tgraph/runtime/model.hpp>
