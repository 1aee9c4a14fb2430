#pragma once

#include <tgraph/models/loading/compile_webgpu.hpp>

#include "stock_list.hpp"

template <class Architecture> tgraph::detail::architecture_code tgraph::detail::stock_host_code() {
  architecture_code code = host_code<Architecture, rules::batch, true>();
  if constexpr (has_stock_webgpu_code) code.on_webgpu = webgpu::detail::entry_points_of<Architecture, rules::batch>();
  return code;
}
