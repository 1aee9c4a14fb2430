#pragma once

// All that is needed to plan a model for a GPU. It needs neither nvcc nor a GPU.
#include <tgraph/cuda/attention/sparse/records.hpp>
#include <tgraph/cuda/collectives/records.hpp>
#include <tgraph/cuda/elementwise/records.hpp>
#include <tgraph/cuda/executor/planning/model_plan.hpp>
#include <tgraph/cuda/experts/records.hpp>
#include <tgraph/cuda/matmul/records.hpp>
#include <tgraph/cuda/recurrent/records.hpp>
