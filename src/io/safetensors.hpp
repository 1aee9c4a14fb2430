#pragma once

#include <tgraph/formats/checkpoint.hpp>

#include <string>
#include <string_view>

namespace tgraph::detail {

using tensor_filter = bool (*)(std::string_view name);

/// Maps a folder's safetensors files. The tensors keep their own names, with extents fastest first. Those that are not
/// wanted may have any type and shape.
checkpoint read_safetensors_folder(const std::string& folder, tensor_filter is_wanted);

}  // namespace tgraph::detail
