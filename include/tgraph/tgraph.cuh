#pragma once

// Everything in <tgraph/tgraph.hpp>, and the GPU. It needs nvcc.
#include <tgraph/runtime/load.cuh>
#include <tgraph/tgraph.hpp>
