#pragma once

#include <tgraph/webgpu/printers.hpp>

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

namespace tgraph::webgpu::detail {

std::string expand_parts(std::string_view pattern, std::initializer_list<message_part> parts);

/// Replaces `$0` to `$9`.
template <printable... Part> std::string expand(std::string_view pattern, const Part&... parts) {
  return expand_parts(pattern, {parts...});
}

struct named_part {
  std::string_view name;
  message_part text;
};

/// Replaces each `${name}`, for patterns too long to count in.
std::string expand_named(std::string_view pattern, std::initializer_list<named_part> parts);

/// Unrolls a loop: `$0` counts from 0, and the parts are `$1` and on.
template <printable... Part> std::string unroll(int count, std::string_view pattern, const Part&... parts) {
  std::string all;
  for (int i = 0; i < count; ++i) all += expand(pattern, i, parts...);
  return all;
}

/// The statements for what `body` does with symbols. It is run once for each way through its branches.
std::string print_block(const std::function<void()>& body);

/// Adds a statement to the block that is being printed.
void print_statement(const std::string& statement);

}  // namespace tgraph::webgpu::detail
