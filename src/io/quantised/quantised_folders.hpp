#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/io/open.hpp>

#include "../config.hpp"

namespace tgraph::detail {

/// Refuses a "quantization_config" that is not one of FP8, AWQ or GPTQ as they are read here.
void check_quantisation(const config& quantisation);

/// Replaces the tensors of each quantised matrix of a folder by one "weight" in a GGUF format.
void unpack_matrices(checkpoint& stored, const config& quantisation, const progress_callback& progress);

}  // namespace tgraph::detail
