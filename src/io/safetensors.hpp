#pragma once

#include <tgraph/formats/checkpoint.hpp>

#include <functional>
#include <string>
#include <string_view>

namespace tgraph::detail {

using tensor_filter = const std::function<bool(std::string_view name)>&;

/// That of the codes and exponents of packed weights.
inline constexpr format_id byte_format{24};

/// Maps a folder's safetensors files. The tensors keep their own names, with extents fastest first. Those that are not
/// wanted may have any type and shape.
checkpoint read_safetensors_folder(const std::string& folder, tensor_filter is_wanted);

/// Likewise for one file.
checkpoint read_safetensors(const std::string& path, tensor_filter is_wanted);

}  // namespace tgraph::detail
