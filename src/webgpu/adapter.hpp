#pragma once

#include <cstddef>
#include <string>

namespace tgraph::webgpu::detail {

enum class subgroup_support {
  none,
  standard,
  native,  ///< wgpu-native's own feature, which has the functions but refuses the directive.
};

/// What the shaders and the buffers depend on. The defaults are a browser's.
struct adapter_facts {
  std::string name{};
  bool is_hardware = false;
  std::size_t largest_buffer = 128 << 20;
  subgroup_support subgroups = subgroup_support::none;
  bool has_f16 = false;
};

/// The system's fastest. It throws if there is none.
const adapter_facts& find_adapter();

}  // namespace tgraph::webgpu::detail
