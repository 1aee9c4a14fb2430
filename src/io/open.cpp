#include <tgraph/base/error.hpp>
#include <tgraph/formats/quantize.hpp>
#include <tgraph/formats/settings.hpp>
#include <tgraph/io/gguf.hpp>
#include <tgraph/io/mapped_file.hpp>
#include <tgraph/io/open.hpp>

#include <algorithm>
#include <cmath>
#include <new>
#include <string>
#include <utility>

#include "adapters/adapters.hpp"
#include "config.hpp"
#include "convert.hpp"
#include "quantised/quantised_folders.hpp"
#include "safetensors.hpp"
#include "tensor_pool.hpp"
#include "translation/translation.hpp"

namespace tgraph {
namespace {

checkpoint open_folder(const std::string& folder, const open_options& options) {
  detail::translation result = detail::reading_file([&] {
    const std::string config_path = folder + "/config.json";
    require(detail::path_exists(config_path), folder,
            ": the folder has no config.json and no GGUF file. Give a Hugging Face model's folder, or a GGUF file.");
    require(!detail::path_exists(folder + "/hadamard_packing.json"), folder,
            ": hadamard_packing.json says that the weights are rotated, which is not supported");
    detail::translation found = detail::translate_config(detail::config(config_path), options.folder_formats);
    detail::translate_pooling(found, folder);
    const auto is_wanted = [&](std::string_view name) { return detail::is_text_tensor(name, found.ignored); };
    checkpoint stored = detail::read_safetensors_folder(folder, {is_wanted, found.quantisation.has_value()});
    if (found.quantisation) detail::unpack_matrices(stored, *found.quantisation, options.progress);
    detail::translate_tensors(found, stored);
    return found;
  });
  detail::convert_matrices(result.model, result.scattered, options);
  return std::move(result.model);
}

checkpoint open_file(const std::string& path, const open_options& options) {
  require(!path.ends_with(".safetensors") && !path.ends_with(".json"), error_kind::bad_file, path,
          ": this is one file of a Hugging Face model. Give the folder that holds it.");
  checkpoint model = read_gguf(path);
  detail::refuse_adapter(model);
  detail::convert_matrices(model, {}, options);
  return model;
}

/// People add YaRN to a config and leave its length as it was.
void lengthen_by_yarn(checkpoint& model) {
  if (model.find_metadata("general.architecture") == nullptr) return;
  const settings known(model);
  if (known.text("rope.scaling.type", "") != "yarn" || !known.has("context_length")) return;
  const double length = known.number("context_length");
  const double original = known.number("rope.scaling.original_context_length", length);
  const double lengthened = std::floor(original * known.number("rope.scaling.factor", 1));
  model.set(known.full_key("rope.scaling.original_context_length"), original);
  model.set(known.full_key("context_length"), std::max(length, std::min(lengthened, 0x1p30)));
}

}  // namespace

checkpoint open_checkpoint(const std::string& path, const open_options& options) {
  if (options.quantize && detail::find_encoder(*options.quantize) == nullptr) {
    const format_info* format = find_format(*options.quantize);
    fail(path, ": cannot quantise to ", format != nullptr ? format->name : "an unknown format",
         "; use Q8_0, Q4_0 or FP8");
  }
  try {
    const std::string found = detail::find_model(path);
    checkpoint model = detail::is_folder(found) ? open_folder(found, options) : open_file(found, options);
    lengthen_by_yarn(model);
    detail::reading_file([&] { detail::add_adapters(model, options); });
    return model;
  } catch (const std::bad_alloc&) {
    fail(error_kind::out_of_memory, path, ": there is not enough memory to open the model");
  }
}

}  // namespace tgraph
