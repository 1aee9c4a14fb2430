#pragma once

#include <tgraph/models/stock.hpp>

#include <algorithm>
#include <memory>

#include "webgpu/executor.hpp"

// A stock model as another adapter than this machine's would get it.
namespace tgraph::testing {

inline webgpu::detail::executor& executor_of(const model& loaded) {
  return dynamic_cast<webgpu::detail::executor&>(detail::model_access::back_end(loaded));
}

struct bound_program {
  detail::bound_model bound;
  webgpu::detail::compiled_program code;
};

inline bound_program bind_stock(const checkpoint& file, options wanted) {
  const catalog known = stock_architectures();
  const auto has_name = [&](const compiled_architecture& each) {
    return each.gguf_name == file.text("general.architecture");
  };
  auto chosen = std::ranges::find_if(
      known, [&](const auto& each) { return has_name(each) && each.claims != nullptr && each.claims(file); });
  if (chosen == known.end()) chosen = std::ranges::find_if(known, has_name);
  require(chosen != known.end(), file.source, " is of no stock architecture");
  wanted.device = device::webgpu;
  return {chosen->code.on_webgpu.bind(file, wanted), executor_of(load(file, wanted)).program()};
}

}  // namespace tgraph::testing
