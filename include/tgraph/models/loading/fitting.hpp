#pragma once

#include <tgraph/plan/gpu_budget.hpp>
#include <tgraph/plan/report.hpp>

#include <algorithm>
#include <concepts>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace tgraph::detail {

/// Decides what leaves a CUDA GPU that is too small. Experts go first, since a token reads few of them, and then whole
/// layers. Each candidate is planned, so the sizes are exact.
class fitter {
 public:
  using describer = std::function<plan_report(const options&)>;

  /// At most `pinnable` bytes of experts may be pinned in host memory.
  fitter(options wanted, describer describe, std::size_t pinnable)
      : wanted_(std::move(wanted)),
        describe_(std::move(describe)),
        pinnable_(pinnable),
        whole_(describe_(with(0, least_experts()))) {}

  /// Whether the options leave anything to decide or to check.
  static bool is_needed(const options& wanted) {
    if (wanted.gpu_memory > 0 || wanted.host_expert_layers > 0 || wanted.cached_experts > 0) return true;
    if (wanted.gpu_layers >= 0) return wanted.gpu_layers != all_layers || wanted.host_expert_layers < 0;
    return wanted.target.empty() && takes_free_memory(wanted);
  }

  /// The options with both numbers of layers settled, or nothing if no part of the model fits.
  std::optional<options> fit() const {
    const int least = wanted_.gpu_layers < 0 ? 0 : greater(layers() - wanted_.gpu_layers, 0);
    if (auto found = with_fewest_experts(least)) return with_cache(*found);
    if (wanted_.gpu_layers < 0 && can_divide()) {
      const int count = least_that(1, layers() - 1, [&](int tried) { return with_fewest_experts(tried).has_value(); });
      if (auto found = with_fewest_experts(count)) return found;
    }
    // The room for other programs is a courtesy. It gives way to the options, and before the whole GPU would.
    options asked = with(least, least_experts());
    const plan_report plan = describe_(asked);
    if (is_within_limits(plan) && (wanted_.gpu_layers >= 0 || plan.memory.total() <= plan.free_bytes)) return asked;
    return std::nullopt;
  }

  /// Why nothing fits.
  std::string shortage() const {
    const memory_report& needed = whole_.memory;
    const std::string limit =
        needed.host_weights > pinnable_
            ? concatenate("the experts need ", needed.host_weights >> 20, " MiB of host memory, which is over the ",
                          pinnable_ >> 20, " MiB that can be pinned")
        : fullest_gpu(whole_) > cuda_budget(wanted_)
            ? concatenate("the budget is ", wanted_.gpu_memory >> 20, " MiB, of which CUDA takes ",
                          cuda_own_bytes >> 20)
            : concatenate("the ", whole_.model.device, " has ", whole_.free_bytes >> 20, " MiB free");
    return concatenate("the weights need ", needed.weights >> 20, " MiB, the cache ", needed.cache >> 20,
                       " MiB and the work space ", needed.work_space >> 20, " MiB, but ", limit);
  }

 private:
  /// An allocator may have memory of its own, and models that share weights or a communicator must agree.
  static bool takes_free_memory(const options& wanted) {
    return !wanted.allocator && wanted.weights_from == nullptr && wanted.ranks.empty();
  }

  /// `holds` is false up to some number and then true. It is `most` if it never is.
  static int least_that(int least, int most, std::predicate<int> auto holds) {
    while (least < most) {
      const int middle = least + (most - least) / 2;
      holds(middle) ? most = middle : least = middle + 1;
    }
    return most;
  }

  /// A drafter's memory counts for every GPU.
  static std::size_t fullest_gpu(const plan_report& plan) {
    std::map<int, std::size_t> used;
    for (const rank_report& rank : plan.ranks)
      if (rank.gpu >= 0) used[rank.gpu] += rank.memory.total();
    std::size_t others = plan.memory.total();
    std::size_t most = 0;
    for (const auto& [gpu, bytes] : used) {
      others -= bytes;
      most = greater(most, bytes);
    }
    return most + others;
  }

  int layers() const { return whole_.model.layers; }
  int least_experts() const { return greater(wanted_.host_expert_layers, 0); }

  options with(int cpu_layers, int host_expert_layers) const {
    constexpr int cpu_batch = 512;  // Longer steps would only take room from layers.
    options own = wanted_;
    own.gpu_memory = 0;
    own.gpu_layers = cpu_layers == 0 ? -1 : layers() - cpu_layers;
    own.host_expert_layers = host_expert_layers;
    own.cached_experts = greater(wanted_.cached_experts, 0);
    if (cpu_layers > 0 && !own.is_split()) {
      own.split = {1};
      own.split_mode = split_mode::layer;
    }
    if (cpu_layers > 0 && own.batch == 0) own.batch = cpu_batch;
    return own;
  }

  bool can_divide() const {
    if (layers() < 2) return false;
    try {
      describe_(with(layers() - 1, 0));
      return true;
    } catch (const error&) {
      return false;  // Its layers share values, for example.
    }
  }

  bool is_within_limits(const plan_report& plan) const {
    return fullest_gpu(plan) <= cuda_budget(wanted_) && plan.memory.host_weights <= pinnable_;
  }

  bool suits_gpu(const plan_report& plan) const {
    if (fullest_gpu(plan) > cuda_budget(wanted_)) return false;
    if (!wanted_.target.empty() || plan.has_unified_memory || !takes_free_memory(wanted_)) return true;
    const std::size_t for_others = std::clamp<std::size_t>(plan.free_bytes / 8, 256 << 20, 1 << 30);
    return plan.memory.total() + for_others <= plan.free_bytes;
  }

  std::optional<options> with_fewest_experts(int cpu_layers) const {
    int count = least_experts();
    plan_report plan = cpu_layers == 0 ? whole_ : describe_(with(cpu_layers, count));
    if (!suits_gpu(plan) && wanted_.host_expert_layers < 0) {
      if (!suits_gpu(describe_(with(cpu_layers, layers())))) return std::nullopt;
      count = least_that(cpu_layers + 1, layers(),
                         [&](int tried) { return suits_gpu(describe_(with(cpu_layers, tried))); });
      plan = describe_(with(cpu_layers, count));
    }
    if (!suits_gpu(plan) || !is_within_limits(plan)) return std::nullopt;
    return with(cpu_layers, count);
  }

  /// Turns the experts of some layers that would stay on the GPU into a cache. Routing is uneven, so the same memory
  /// then serves more of the choices. Twice as many layers gain most of that, and bound the host's memory.
  options with_cache(const options& fitted) const {
    constexpr int long_batch = 4096;  // Each step of a prompt brings all that is missing over the bus.
    const bool is_given = wanted_.host_expert_layers >= 0;
    if (fitted.host_expert_layers == 0 || wanted_.cached_experts >= 0 || (is_given && wanted_.gpu_memory == 0))
      return fitted;
    options own = fitted;
    if (own.batch == 0) own.batch = long_batch;
    const auto plan_with = [&](int options::* setting, int value) {
      options tried = own;
      tried.*setting = value;
      return describe_(tried);
    };
    if (const int least = fitted.host_expert_layers; !is_given) {
      const int most = lesser(layers(), least + 2 + describe_(fitted).model.host_expert_layers);
      own.host_expert_layers = least_that(least, most, [&](int tried) {
        return plan_with(&options::host_expert_layers, tried + 1).memory.host_weights > pinnable_;
      });
    }
    own.cached_experts =
        least_that(0, plan_with(&options::cached_experts, all_layers).model.cached_experts,
                   [&](int tried) { return !suits_gpu(plan_with(&options::cached_experts, tried + 1)); });
    return own.cached_experts > 0 ? own : fitted;
  }

  options wanted_;
  describer describe_;
  std::size_t pinnable_;
  plan_report whole_;  ///< With all that the options allow on the GPU.
};

/// Says in one sentence what is not on the GPU.
inline void explain_offload(plan_report& report) {
  model_info& info = report.model;
  if (info.cpu_layers == 0 && info.host_expert_layers == 0) return;
  report.estimate = {};
  std::string parts;
  if (info.cpu_layers > 0) parts = concatenate("the CPU runs ", info.cpu_layers);
  if (info.host_expert_layers > 0)
    parts += concatenate(parts.empty() ? "" : " and ", "host memory holds the experts of ", info.host_expert_layers);
  if (info.cached_experts > 0) parts += concatenate(", with ", info.cached_experts, " of each cached on the GPU");
  info.fallbacks.push_back(concatenate("of ", info.layers, " layers, ", parts, "; the rest takes ",
                                       report.memory.total() >> 20, " MiB on the GPU, with a context of ", info.context,
                                       " and a batch of ", info.batch));
}

}  // namespace tgraph::detail
