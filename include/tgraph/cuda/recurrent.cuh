#pragma once

#include <tgraph/cuda/convolution.cuh>
#include <tgraph/cuda/delta_mixer.cuh>
#include <tgraph/cuda/delta_net.cuh>
#include <tgraph/cuda/store_state.cuh>
