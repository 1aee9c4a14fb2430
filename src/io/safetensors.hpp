#pragma once

#include <tgraph/formats/checkpoint.hpp>

#include <functional>
#include <string>
#include <string_view>

namespace tgraph::detail {

struct tensor_filter {
  std::function<bool(std::string_view name)> is_wanted;
  bool may_be_quantised = false;  ///< Admits the dtypes of FP8, AWQ and GPTQ. E4M3 is a `byte_format`.
};

/// That of the codes and exponents of packed weights.
inline constexpr format_id byte_format{24};

/// Maps a folder's safetensors files. The tensors keep their own names, with extents fastest first. Those that are not
/// wanted may have any type and shape.
checkpoint read_safetensors_folder(const std::string& folder, const tensor_filter& filter);

/// Likewise for one file.
checkpoint read_safetensors(const std::string& path, const tensor_filter& filter);

}  // namespace tgraph::detail
