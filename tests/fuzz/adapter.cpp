#include <tgraph/io/open.hpp>

#include "exercise.hpp"

using namespace tgraph;
using namespace tgraph::testing;

/// An input is a GGUF adapter, or PEFT's config and then its tensors.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const scratch_folder model;
  static const scratch_folder adapter;
  std::string_view input(data, size);
  const bool is_gguf = input.starts_with("GGUF");
  if (!is_gguf) adapter.write("adapter_config.json", next_file(input));
  adapter.write(is_gguf ? "adapter.gguf" : "adapter_model.safetensors", input);
  return allowing_errors([&] {
    exercise(open_checkpoint(model.path, {.adapters = {{adapter.path + (is_gguf ? "/adapter.gguf" : "")}}}));
  });
}
