#include <tgraph/models/loading/compile.hpp>
#include <tgraph/models/tapped.hpp>

#include "shared_model.hpp"
#include "stock_list.hpp"

namespace bindings {
namespace {

template <template <class...> class List, class... Architecture>
tgraph::catalog with_taps(List<Architecture...> /*all*/) {
  return {tgraph::cpu::compile<tgraph::tapped<Architecture, "embed", "layer">>()...};
}

}  // namespace

tgraph::catalog tapped_architectures() { return with_taps(tgraph::detail::stock_list{}); }

}  // namespace bindings
