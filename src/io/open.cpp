#include <tgraph/error.hpp>
#include <tgraph/formats/quantize.hpp>
#include <tgraph/io/gguf.hpp>
#include <tgraph/io/mapped_file.hpp>
#include <tgraph/io/open.hpp>

#include <new>
#include <string>
#include <utility>

#include "config.hpp"
#include "convert.hpp"
#include "safetensors.hpp"
#include "tensor_pool.hpp"
#include "translation.hpp"

namespace tgraph {
namespace {

checkpoint open_folder(std::string folder, const open_options& options) {
  while (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
  const std::string config_path = folder + "/config.json";
  require(detail::path_exists(config_path), folder,
          ": the folder has no config.json. Give a Hugging Face model's folder, or the path of a GGUF file.");

  detail::translation result = detail::translate_config(detail::config(config_path));
  detail::translate_tensors(result, detail::read_safetensors_folder(folder, detail::is_text_tensor));
  detail::convert_matrices(result.model, result.scattered, options);
  return std::move(result.model);
}

checkpoint open_file(const std::string& path, const open_options& options) {
  require(!path.ends_with(".safetensors") && !path.ends_with(".json"), path,
          ": this is one file of a Hugging Face model. Give the folder that holds it.");
  checkpoint model = read_gguf(path);
  detail::convert_matrices(model, {}, options);
  return model;
}

}  // namespace

checkpoint open_checkpoint(const std::string& path, const open_options& options) {
  if (options.quantize && detail::find_encoder(*options.quantize) == nullptr) {
    const format_info* format = find_format(*options.quantize);
    fail(path, ": cannot quantise to ", format != nullptr ? format->name : "an unknown format", "; use Q8_0 or Q4_0");
  }
  try {
    return detail::is_folder(path) ? open_folder(path, options) : open_file(path, options);
  } catch (const std::bad_alloc&) {
    fail(path, ": there is not enough memory to open the model");
  }
}

}  // namespace tgraph
