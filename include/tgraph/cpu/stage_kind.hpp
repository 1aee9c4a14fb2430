#pragma once

#include <tgraph/cpu/context.hpp>

#include <new>
#include <type_traits>

namespace tgraph::cpu::detail {

/// An op's body with its type erased.
struct stage_kind {
  std::size_t record_bytes;
  scratch_size (*record)(operand_cursor operands, int most_tokens, void* to);
  void (*run)(const void* record, const context& context);
};

template <class Op>
concept has_body = requires { &body<Op>::run; };

template <operation Op> constexpr stage_kind kind_of() {
  static_assert(has_body<Op>, "tgraph: this op has no body for the CPU: specialise parameters and cpu::detail::body");
  static_assert(std::is_trivially_copyable_v<parameters<Op>>);
  return {round_up(sizeof(parameters<Op>), 16),
          [](operand_cursor operands, [[maybe_unused]] int most_tokens, void* to) {
            [[maybe_unused]] const auto* record = new (to) parameters<Op>(operands);
            if constexpr (requires { &body<Op>::scratch; }) return body<Op>::scratch(*record, most_tokens);
            return scratch_size{};
          },
          [](const void* record, const context& context) {
            body<Op>::run(*static_cast<const parameters<Op>*>(record), context);
          }};
}

template <class Stages> inline constexpr stage_kind kinds_of[1] = {};
template <operation... Op> inline constexpr stage_kind kinds_of<type_list<Op...>>[sizeof...(Op)] = {kind_of<Op>()...};

}  // namespace tgraph::cpu::detail
