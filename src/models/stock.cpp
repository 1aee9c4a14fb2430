#include <tgraph/models/gemma3.hpp>
#include <tgraph/models/llama.hpp>
#include <tgraph/models/phi3.hpp>
#include <tgraph/models/qwen.hpp>
#include <tgraph/models/qwen35.hpp>
#include <tgraph/models/stock.hpp>

#include <string_view>

#include "entries.hpp"

namespace tgraph {
namespace {

using detail::entry_points;

/// Whether the build has this architecture, among those in TGRAPH_ARCHITECTURES.
constexpr bool is_built(std::string_view name) {
  constexpr std::string_view all = " " TGRAPH_ARCHITECTURES ",";
  for (std::size_t start = 1; start < all.size(); start = all.find(',', start) + 2)
    if (all.substr(start, all.find(',', start) - start) == name) return true;
  return false;
}

template <class Architecture> entry_points on_device(const options& wanted) {
  const bool insists = wanted.device == device::cuda || wanted.lowering != lowering::automatic;
  require(wanted.device != device::cpu || wanted.lowering == lowering::automatic,
          "a lowering is a way to run on a GPU, but the CPU was asked for");
#ifdef TGRAPH_WITH_CUDA
  if (insists || (wanted.device == device::automatic && detail::has_usable_gpu()))
    return detail::gpu_entry_points<Architecture>();
#else
  require(!insists, "this program was built without CUDA; install the CUDA Toolkit and build again, or use the CPU");
#endif
  return detail::cpu_entry_points<Architecture>();
}

entry_points choose(const checkpoint& file, const options& wanted) {
  const std::string_view name = file.text("general.architecture");
  if constexpr (is_built("llama")) {
    if (name == "llama") {
      require(file.number("llama.expert_count", 0) == 0, file.source, ": llama models with experts are not supported");
      const bool has_factors = file.find_tensor("rope_freqs.weight") != nullptr;
      return has_factors ? on_device<models::llama<true>>(wanted) : on_device<models::llama<false>>(wanted);
    }
  }
  if constexpr (is_built("qwen2"))
    if (name == "qwen2") return on_device<models::qwen2>(wanted);
  if constexpr (is_built("qwen3"))
    if (name == "qwen3") return on_device<models::qwen3>(wanted);
  if constexpr (is_built("qwen3moe"))
    if (name == "qwen3moe") return on_device<models::qwen3moe>(wanted);
  if constexpr (is_built("qwen3next"))
    if (name == "qwen3next") return on_device<models::qwen3next>(wanted);
  if constexpr (is_built("qwen35"))
    if (name == "qwen35") return on_device<models::qwen35>(wanted);
  if constexpr (is_built("qwen35moe"))
    if (name == "qwen35moe") return on_device<models::qwen35moe>(wanted);
  if constexpr (is_built("phi3"))
    if (name == "phi3") return on_device<models::phi3>(wanted);
  if constexpr (is_built("gemma3"))
    if (name == "gemma3") return on_device<models::gemma3>(wanted);
  fail(file.source, ": the architecture \"", name, "\" is not supported; the stock ones are " TGRAPH_ARCHITECTURES);
}

}  // namespace

model load(const checkpoint& file, const options& options) { return choose(file, options).load(file, options); }

plan_report describe(const checkpoint& file, const options& options) {
  return choose(file, options).describe(file, options);
}

}  // namespace tgraph
