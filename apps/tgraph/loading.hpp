#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/plan/options.hpp>
#include <tgraph/runtime/model.hpp>

#include <cstddef>
#include <string>

#include "arguments.hpp"
#include "sizing.hpp"

namespace cli {

/// Opens a model as `--quantize` says, with a progress bar.
tgraph::checkpoint open_path(const arguments& arguments, const std::string& path,
                             const std::vector<tgraph::adapter_file>& adapters = {});

/// Opens MODEL, with its adapters.
tgraph::checkpoint open_file(const arguments& arguments);

/// Loads with a progress bar, and says why if the model runs in a slower way than it might.
tgraph::model load_model(const arguments& arguments, const tgraph::checkpoint& file, tgraph::options options);

/// Loads MODEL for an input of `needed` tokens and up to `spare` more. Without `--context` the context is just
/// that long, within the trained length and the memory. An input that cannot fit is refused before any weight is
/// loaded.
tgraph::model load_to_fit(const arguments& arguments, std::size_t needed, std::size_t spare = 0);

/// For subcommands that want every token's logits, and so would otherwise never make a long step.
arguments with_logits_for_whole_steps(arguments given);

/// Such as "cpu, threads".
std::string placement(const tgraph::model_info& model);

void note_shared_gpus(const tgraph::plan_report& plan);

}  // namespace cli
