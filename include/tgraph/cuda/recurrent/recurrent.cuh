#pragma once

#include <tgraph/cuda/recurrent/convolution.cuh>
#include <tgraph/cuda/recurrent/delta_mixer.cuh>
#include <tgraph/cuda/recurrent/delta_net.cuh>
#include <tgraph/cuda/recurrent/store_state.cuh>
