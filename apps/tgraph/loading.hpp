#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/plan/options.hpp>
#include <tgraph/runtime/model.hpp>

#include <cstddef>
#include <string>

#include "arguments.hpp"

namespace cli {

/// Opens MODEL as `--quantize` says, with a progress bar.
tgraph::checkpoint open_file(const arguments& arguments);

/// Loads with a progress bar.
tgraph::model load_model(const tgraph::checkpoint& file, tgraph::options options);

/// Loads MODEL for an input of `needed` tokens and up to `spare` more. Without `--context` the context is just
/// that long, within the trained length. An input that cannot fit is refused before any weight is loaded.
tgraph::model load_to_fit(const arguments& arguments, std::size_t needed, std::size_t spare = 0);

/// Such as "cpu, threads".
std::string placement(const tgraph::model_info& model);

/// Says why, if these options fall back to the CPU on a machine with a GPU.
void note_unused_gpu(const tgraph::options& options);

void note_shared_gpus(const tgraph::plan_report& plan);

}  // namespace cli
