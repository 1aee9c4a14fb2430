#include <tgraph/models/stock.hpp>

#include <type_traits>

#include "stock_list.hpp"

namespace tgraph {
namespace {

template <class Architecture> detail::architecture_code code_of() {
  if constexpr (std::is_void_v<Architecture>) {
    return {};
  } else {
    detail::architecture_code code = detail::stock_host_code<Architecture>();
    if constexpr (detail::has_stock_gpu_code) code.on_gpu = detail::stock_gpu_code<Architecture>();
    return code;
  }
}

template <class Architecture> compiled_architecture entry_for() {
  compiled_architecture entry{Architecture::gguf_name, Architecture::hugging_face, code_of<Architecture>(),
                              code_of<typename detail::stock_entry<Architecture>::drafter>()};
  if constexpr (requires { &Architecture::claims; }) entry.claims = Architecture::claims;
  return entry;
}

template <class... Architecture> catalog catalog_of(detail::type_list<Architecture...> /*all*/) {
  return {entry_for<Architecture>()...};
}

}  // namespace

catalog stock_architectures() { return catalog_of(detail::stock_list{}); }

model load(const checkpoint& file, const options& options) { return load(stock_architectures(), file, options); }

plan_report describe(const checkpoint& file, const options& options) {
  return describe(stock_architectures(), file, options);
}

}  // namespace tgraph
