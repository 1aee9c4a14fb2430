#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/plan/options.hpp>

namespace tgraph::detail {

/// How an architecture takes a file.
struct preparation {
  void (*prepare)(checkpoint&, const options&) = nullptr;
  bool uses_whole_file = false;
};

}  // namespace tgraph::detail
