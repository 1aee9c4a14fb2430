#pragma once

#include <tgraph/base/portability.hpp>

#include <memory>

namespace tgraph::detail {

/// A matrix as a back end keeps it, and lends it to another model.
struct matrix_copy {
  std::shared_ptr<const byte> data;
  float unit = 1;  ///< Its values were divided by this.
};

}  // namespace tgraph::detail
