// Prints as JSON what a browser needs: every shader of some models, and one whole step of a llama with the CPU's
// logits.
//
//     list_shaders [MODEL...]
#include <tgraph/io/open.hpp>

#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

#include "support/shaders.hpp"
#include "support/synthetic_families.hpp"
#include "support/synthetic_hybrid.hpp"
#include "support/synthetic_llama.hpp"

using namespace tgraph;
using namespace tgraph::testing;
namespace shaders = tgraph::webgpu::detail;

namespace {

void add_sources(const checkpoint& file, const options& wanted, std::set<std::string>& to) {
  for (const shaders::subgroup_support subgroups :
       {shaders::subgroup_support::none, shaders::subgroup_support::standard}) {
    auto [bound, code] = bind_stock(file, wanted);
    const shaders::schedule step(std::move(bound), code, {.is_hardware = true, .subgroups = subgroups});
    for (const shaders::dispatch& each : step.dispatches) to.insert(*each.source);
  }
}

nlohmann::json first_step(const checkpoint& file) {
  constexpr token first = 7;
  auto [bound, code] = bind_stock(file, {.context = 64});
  const shaders::schedule step(std::move(bound), code, {});
  std::vector<std::vector<std::uint32_t>> buffers(step.buffer_bytes.size());
  buffers[detail::constants_buffer].resize(step.model.constants.size() / 4);
  std::memcpy(buffers[detail::constants_buffer].data(), step.model.constants.data(), step.model.constants.size());
  buffers[shaders::step_buffer] = {1, 1, 0, 0, first};
  for (const shaders::matrix_piece& piece : step.pieces) {
    const std::size_t words = piece.panel_bytes() / 4;
    buffers[piece.buffer].resize(piece.bytes() / 4);
    for (int panel = 0; panel < piece.row_tiles(); ++panel)
      piece.pack_panel(step.model.matrices[piece.matrix], panel,
                       std::span(buffers[piece.buffer]).subspan(panel * words, words));
  }
  nlohmann::json dispatches;
  for (const shaders::dispatch& each : step.dispatches) {
    const auto [x, y, z] = each.workgroups({1, 256});
    nlohmann::json bindings;
    for (const auto [buffer, is_written] : each.bindings) bindings.push_back({buffer, is_written});
    if (x > 0)
      dispatches.push_back(
          {{"source", *each.source}, {"arguments", each.arguments}, {"bindings", bindings}, {"grid", {x, y, z}}});
  }
  sequence text = load(file, {.device = device::cpu, .context = 64}).start();
  const std::span<const float> logits = text.feed(first);
  return {{"sizes", step.buffer_bytes},
          {"buffers", buffers},
          {"dispatches", dispatches},
          {"result", detail::logits_buffer},
          {"expected", std::vector(logits.begin(), logits.end())}};
}

}  // namespace

int main(int count, char** arguments) try {
  std::set<std::string> sources;
  const llama_shape in_every_format{.head_size = 64,
                                    .width = 256,
                                    .feed_forward = 512,
                                    .layers = 4,
                                    .formats = {supported_formats.begin(), supported_formats.end()}};
  for (const checkpoint& file : {synthetic_llama(in_every_format).file, families::gemma4(512), families::gpt_oss(),
                                 families::lfm2moe(), families::gemma3(66), families::bert()})
    add_sources(file, {.context = 64}, sources);
  for (const cache_type type : {cache_type::q8_0, cache_type::q4_0, cache_type::fp8})
    add_sources(families::gemma4(64), {.context = 64, .cache_type = type}, sources);
  for (int i = 1; i < count; ++i) add_sources(open_checkpoint(arguments[i]), {.context = 64}, sources);
  std::cout << nlohmann::json{{"sources", sources}, {"step", first_step(synthetic_llama().file)}};
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
