#pragma once

#include <tgraph/graph/wiring.hpp>
#include <tgraph/models/loading/catalog.hpp>

// The build expands cmake/tgraph_architectures.cmake into stock_list.hpp, and into files that instantiate these
// functions for a group of architectures each. So groups compile in parallel, and the catalog needs no nvcc.
namespace tgraph::detail {

/// stock_list.hpp gives each architecture the `group` that shares its step kernel, its `lenders`, and its `drafter`
/// or void.
template <class Architecture> struct stock_entry;

template <class Architecture> architecture_code stock_host_code();
template <class Architecture> entry_points stock_gpu_code();

}  // namespace tgraph::detail
