#pragma once

#include <tgraph/formats/checkpoint.hpp>

#include <string>

namespace tgraph::detail {

/// Maps a folder's safetensors files. The tensors keep their own names, with extents fastest first.
checkpoint read_safetensors_folder(const std::string& folder);

}  // namespace tgraph::detail
