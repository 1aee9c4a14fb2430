#pragma once

#include <tgraph/cpu/context.hpp>

#include <new>

namespace tgraph::cpu::detail {

/// How the CPU runs an op. If it needs scratch, it also has
///
///     static scratch_size scratch(const parameters<Op>&, int most_tokens);
template <class Body, class Op>
concept stage_body = requires(const parameters<Op>& stage, const context& thread) { Body::run(stage, thread); } &&
                     stage_record<parameters<Op>>;

/// An op's body with its type erased.
struct stage_kind {
  std::size_t record_bytes;
  scratch_size (*record)(const stage_operands& operands, int most_tokens, void* to);
  void (*run)(const void* record, const context& context);
};

template <operation Op> constexpr stage_kind kind_of() {
  static_assert(stage_body<body<Op>, Op>,
                "tgraph: this op has no body for the CPU: specialise parameters and cpu::detail::body");
  return {round_up(sizeof(parameters<Op>), 16),
          [](const stage_operands& operands, [[maybe_unused]] int most_tokens, void* to) {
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

/// A `program` with its types erased.
struct compiled_program {
  std::span<const graph_view> graphs;
  const stage_kind* kinds;
};

template <class Program>
inline constexpr compiled_program compiled{Program::graphs, kinds_of<typename Program::stages>};

}  // namespace tgraph::cpu::detail
