#pragma once

#include <tgraph/plan/options.hpp>

#include <filesystem>
#include <string>
#include <string_view>

namespace tgraph {

struct hub_options {
  std::string endpoint = "https://huggingface.co";
  std::string token{};  ///< It is sent only to the endpoint's own host.
  std::filesystem::path cache{};
  bool is_offline = false;       ///< Uses only what the cache has.
  std::string file{};            ///< A GGUF file in the repository, in place of the name's quantisation.
  progress_callback progress{};  ///< In bytes. It may throw to cancel, and a later call goes on from there.

  /// As Hugging Face's own tools read HF_ENDPOINT, HF_TOKEN, HF_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE and the stored
  /// token.
  static hub_options from_environment();
};

/// Whether this is `OWNER/NAME` or `OWNER/NAME:QUANTISATION`, and cannot be meant as a path.
bool names_hub_model(std::string_view model);

/// Downloads what the cache lacks of a model, and returns the path to open. Without a quantisation it takes the
/// safetensors folder if there is one, and otherwise Q4_K_M or the only GGUF model. If the hub cannot be reached, the
/// copy in the cache serves.
std::filesystem::path fetch_model(std::string_view name, const hub_options& options = hub_options::from_environment());

}  // namespace tgraph
