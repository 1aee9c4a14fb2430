#pragma once

#include <tgraph/sampling/sampler.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tgraph {

/// How a model's makers say to sample from it.
struct model_sampling {
  /// Nothing if they do not say. A setting that they leave out has transformers' default.
  std::optional<sampling_options> options{};
  /// The names of the settings that they turn on and that tgraph lacks, such as "repetition_penalty".
  std::vector<std::string> unsupported{};
};

/// Reads a GGUF file's `general.sampling.*`, or a Hugging Face folder's generation_config.json.
model_sampling read_model_sampling(const std::filesystem::path& model);

}  // namespace tgraph
