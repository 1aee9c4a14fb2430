#include <tgraph/models/gemma3.hpp>
#include <tgraph/models/llama.hpp>
#include <tgraph/models/nextn.hpp>
#include <tgraph/models/phi3.hpp>
#include <tgraph/models/qwen.hpp>
#include <tgraph/models/qwen35.hpp>
#include <tgraph/models/stock.hpp>

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "entries.hpp"
#include "runtime/device.hpp"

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

bool runs_on_gpu(const options& wanted) {
  const bool insists = wanted.device == device::cuda || wanted.lowering != lowering::automatic;
  require(wanted.device != device::cpu || wanted.lowering == lowering::automatic,
          "a lowering is a way to run on a GPU, but the CPU was asked for");
#ifdef TGRAPH_WITH_CUDA
  if (insists || wanted.device != device::automatic) return insists;
  return wanted.ranks.empty() || !wanted.ranks[0] ? detail::has_usable_gpu() : wanted.ranks[0]->gpu >= 0;
#else
  require(!insists, error_kind::device_failure,
          "this program was built without CUDA; install the CUDA Toolkit and build again, or use the CPU");
  return false;
#endif
}

template <class Architecture> entry_points on_device(const options& wanted) {
  if (!runs_on_gpu(wanted)) return detail::cpu_entry_points<Architecture>();
#ifdef TGRAPH_WITH_CUDA
  return detail::gpu_entry_points<Architecture>();
#else
  return {};
#endif
}

struct trunk_code {
  entry_points whole;
  detail::split_entry_points split;
};

template <class Architecture> trunk_code trunk_on_device(const options& wanted) {
  if (!runs_on_gpu(wanted))
    return {detail::cpu_entry_points<Architecture>(), detail::cpu_split_entry_points<Architecture>()};
#ifdef TGRAPH_WITH_CUDA
  return {detail::gpu_entry_points<Architecture>(), detail::gpu_split_entry_points<Architecture>()};
#else
  return {};
#endif
}

trunk_code choose(const checkpoint& file, const options& wanted) {
  const std::string_view name = file.text("general.architecture");
  if constexpr (is_built("llama")) {
    if (name == "llama") {
      require(file.number("llama.expert_count", 0) == 0, error_kind::bad_file, file.source,
              ": llama models with experts are not supported");
      const bool has_factors = file.find_tensor("rope_freqs.weight") != nullptr;
      return has_factors ? trunk_on_device<models::llama<true>>(wanted) : trunk_on_device<models::llama<false>>(wanted);
    }
  }
  if constexpr (is_built("qwen2"))
    if (name == "qwen2") return trunk_on_device<models::qwen2>(wanted);
  if constexpr (is_built("qwen3"))
    if (name == "qwen3") return trunk_on_device<models::qwen3>(wanted);
  if constexpr (is_built("qwen3moe"))
    if (name == "qwen3moe") return trunk_on_device<models::qwen3moe>(wanted);
  if constexpr (is_built("qwen3next"))
    if (name == "qwen3next") return trunk_on_device<models::qwen3next>(wanted);
  if constexpr (is_built("qwen35"))
    if (name == "qwen35") return trunk_on_device<models::qwen35>(wanted);
  if constexpr (is_built("qwen35moe"))
    if (name == "qwen35moe") return trunk_on_device<models::qwen35moe>(wanted);
  if constexpr (is_built("phi3"))
    if (name == "phi3") return trunk_on_device<models::phi3>(wanted);
  if constexpr (is_built("gemma3"))
    if (name == "gemma3") return trunk_on_device<models::gemma3>(wanted);
  fail(error_kind::bad_file, file.source, ": the architecture \"", name,
       "\" is not supported; the stock ones are " TGRAPH_ARCHITECTURES);
}

entry_points choose_drafter(const checkpoint& file, const options& wanted) {
  const std::string_view name = file.text("general.architecture");
  if constexpr (is_built("qwen3next"))
    if (name == "qwen3next") return on_device<models::nextn<models::qwen3next>>(wanted);
  if constexpr (is_built("qwen35"))
    if (name == "qwen35") return on_device<models::nextn<models::qwen35>>(wanted);
  if constexpr (is_built("qwen35moe"))
    if (name == "qwen35moe") return on_device<models::nextn<models::qwen35moe>>(wanted);
  fail(file.source, ": the architecture \"", name,
       "\" has no multi-token-prediction head; drafts can be looked up in the text instead");
}

/// A model that is bound to its file, and so can fail only for lack of memory or of a device.
struct bound_entry {
  entry_points code;
  options wanted;
  detail::bound_model bound;

  bound_entry(entry_points chosen, const checkpoint& file, options given)
      : code(chosen), wanted(std::move(given)), bound(code.bind(file, wanted)) {}

  model load() { return code.load(std::move(bound), wanted); }
  plan_report describe() { return code.describe(std::move(bound), wanted); }
};

/// The head that drafts, if the options ask for one. It is never split.
std::optional<bound_entry> bind_head(const checkpoint& file, options wanted) {
  constexpr int most_batch = 512;  // One layer takes little of a prompt's time, so its work space can be small.
  if (std::exchange(wanted.draft, draft::none) != draft::mtp) return std::nullopt;
  wanted.batch = wanted.batch == 0 ? most_batch : detail::lesser(wanted.batch, most_batch);
  wanted.hidden = true;
  wanted.progress = {};
  if (wanted.weights_from != nullptr) wanted.weights_from = wanted.weights_from->drafter();
  const entry_points code = choose_drafter(file, wanted);
  wanted.split = {};
  wanted.ranks = {};
  return bound_entry(code, file, wanted);
}

/// The trunk, and the head that drafts for it if the options ask for one.
class stock_model {
 public:
  stock_model(entry_points code, const checkpoint& file, const options& wanted)
      : head_(bind_head(file, wanted)), trunk_(code, file, wanted) {
    if (!head_) return;
    const std::vector<stored_tensor>& matrices = head_->bound.matrices;
    for (int place = 0; place < std::ssize(matrices); ++place)
      for (const stored_tensor& other : trunk_.bound.matrices)
        if (detail::is_same_matrix(matrices[place], other)) head_->bound.borrowed.emplace_back(place, nullptr);
  }

  model load() && {
    model loaded = trunk_.load();
    if (!head_) return loaded;
    for (auto& [place, copy] : head_->bound.borrowed)
      copy = detail::model_access::back_end(loaded).lend(head_->bound.matrices[place], detail::none);
    loaded.set_drafter(head_->load());
    return loaded;
  }

  plan_report describe() && {
    plan_report report = trunk_.describe();
    if (head_) report.memory += head_->describe().memory;
    return report;
  }

 private:
  std::optional<bound_entry> head_;
  bound_entry trunk_;
};

}  // namespace

model load(const checkpoint& file, const options& options) {
  const trunk_code code = choose(file, options);
  if (!options.is_split()) return stock_model(code.whole, file, options).load();
  std::optional<bound_entry> head = bind_head(file, options);
  model loaded = code.split.load(file, options);
  if (head) loaded.set_drafter(head->load());
  return loaded;
}

plan_report describe(const checkpoint& file, const options& options) {
  const trunk_code code = choose(file, options);
  if (!options.is_split()) return stock_model(code.whole, file, options).describe();
  plan_report report = code.split.describe(file, options);
  if (std::optional<bound_entry> head = bind_head(file, options)) report.memory += head->describe().memory;
  return report;
}

}  // namespace tgraph
