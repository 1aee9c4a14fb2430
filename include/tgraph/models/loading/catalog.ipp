#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/cpu/memory.hpp>
#include <tgraph/models/drafters/drafting.hpp>
#include <tgraph/models/loading/catalog.hpp>
#include <tgraph/models/loading/fitting.hpp>
#include <tgraph/plan/bound_model.hpp>
#include <tgraph/split/programs.hpp>

#include <unistd.h>
#include <optional>
#include <utility>

namespace tgraph {
namespace detail {

inline const compiled_architecture& find_in(const catalog& known, const checkpoint& file) {
  const std::string_view name = file.text("general.architecture");
  for (const compiled_architecture& each : known)
    if (each.gguf_name == name && each.claims != nullptr && each.claims(file)) return each;
  std::string names;
  for (const compiled_architecture& each : known) {
    if (each.claims != nullptr) continue;
    if (each.gguf_name == name) return each;
    names.append(names.empty() ? "" : ", ").append(each.gguf_name);
  }
  fail(error_kind::bad_file, file.source, ": the architecture \"", name, "\" is not supported; this program has ",
       names);
}

inline bool leaves_device_open(const options& wanted) {
  return wanted.device == device::automatic && wanted.lowering == lowering::automatic && wanted.target.empty();
}

inline const entry_points& choose_device(const architecture_code& code, const options& wanted) {
  require(wanted.device != device::cpu || wanted.lowering == lowering::automatic,
          "a lowering is a way to run on a GPU, but the CPU was asked for");
  require(wanted.device != device::cpu || wanted.target.empty(),
          "a target is a kind of GPU, but the CPU was asked for");
  if (wanted.device == device::cpu) return code.on_cpu;
  if (wanted.device == device::webgpu) {
    require(code.on_webgpu.bind != nullptr, error_kind::device_failure,
            "this program was built without WebGPU; build it with TGRAPH_BUILD_WEBGPU, or use another device");
    require(!wanted.is_split(), "a model cannot be split on WebGPU");
    return code.on_webgpu;
  }
  if (!wanted.target.empty()) return code.for_target;
  const bool has_gpu_code = code.on_gpu.bind != nullptr;
  if (leaves_device_open(wanted)) {
    const bool has_link = !wanted.ranks.empty() && wanted.ranks[0];
    if (has_gpu_code && (has_link ? wanted.ranks[0]->gpu >= 0 : code.on_gpu.is_available())) return code.on_gpu;
    return !wanted.is_split() && code.on_webgpu.bind != nullptr && code.on_webgpu.is_available() ? code.on_webgpu
                                                                                                 : code.on_cpu;
  }
  require(has_gpu_code, error_kind::device_failure,
          "this program was built without CUDA; install the CUDA Toolkit and build again, or use the CPU");
  return code.on_gpu;
}

/// Says why, if a model is on the CPU although the machine has a GPU.
inline void explain_device(const architecture_code& code, const options& wanted, model_info& info) {
  if (!leaves_device_open(wanted) || info.device != "cpu") return;
  const bool has_driver = access("/dev/nvidiactl", F_OK) == 0;
  const std::string obstacle = code.on_gpu.obstacle != nullptr ? code.on_gpu.obstacle()
                               : has_driver
                                   ? "this program was built without CUDA; install the CUDA Toolkit and build it again"
                                   : "";
  if (!obstacle.empty()) info.fallbacks.push_back("the model runs on the CPU: " + obstacle);
}

/// A file whose architecture is chosen, and that is bound unless it is split.
class catalog_model {
 public:
  catalog_model(const compiled_architecture& chosen, const architecture_code& code, checkpoint file,
                const options& wanted)
      : file_(std::move(file)), wanted_(wanted), all_(code), code_(choose_device(code, wanted)) {
    require(!wanted.is_split() || code.graphs_of_ranks != nullptr, "the architecture \"", chosen.gguf_name,
            "\" was compiled without splits; use compile_with_splits");
    if (!wanted.is_split()) bound_ = code_.bind(file_, wanted);
  }

  /// Leaves out the matrices that it will get from `lender`.
  void borrow_from(const catalog_model& lender) {
    for (int place = 0; bound_ && lender.bound_ && place < std::ssize(bound_->matrices); ++place)
      for (const stored_tensor& other : lender.bound_->matrices)
        if (is_same_matrix(bound_->matrices[place], other)) bound_->borrowed.emplace_back(place, matrix_copy());
  }

  model load(const model* lender = nullptr) {
    if (!bound_) return on_ranks(load_ranks);
    for (auto& [place, copy] : bound_->borrowed)
      copy = model_access::back_end(*lender).lend(bound_->matrices[place], none);
    return model(code_.start(std::move(*bound_), wanted_));
  }

  plan_report describe() { return bound_ ? code_.describe(std::move(*bound_), wanted_) : on_ranks(describe_ranks); }

 private:
  template <class Result>
  Result on_ranks(Result (*make)(const split_graphs&, const rank_maker&, const checkpoint&, const options&,
                                 const rank_maker*)) const {
    const rank_maker cpu = all_.on_cpu.ranks();
    return make(all_.graphs_of_ranks(), code_.ranks(), file_, wanted_, &cpu);
  }

  checkpoint file_;
  options wanted_;
  architecture_code all_;
  entry_points code_;
  std::optional<bound_model> bound_;
};

/// The trunk, and the model that drafts for it if the options ask for one.
class whole_model {
 public:
  whole_model(const catalog& known, const checkpoint& file, const options& given) {
    const compiled_architecture& chosen = find_in(known, file);
    drafting plan(file, given);
    if (plan.file) {
      const compiled_architecture& own = plan.is_head ? chosen : find_in(known, *plan.file);
      require(!plan.is_head || chosen.drafter.on_cpu.bind != nullptr, file.source, ": the architecture \"",
              chosen.gguf_name, "\" has no multi-token-prediction head; drafts can be looked up in the text instead");
      if (plan.of_markov_head && own.drafter.on_cpu.bind != nullptr)
        markov_head_.emplace(own, own.drafter, *plan.file, *plan.of_markov_head);
      drafter_.emplace(own, plan.is_head ? own.drafter : own.code, std::move(*plan.file), plan.of_drafter);
    }
    trunk_.emplace(chosen, chosen.code, without_tokenizer(file), plan.of_trunk);
    if (drafter_) drafter_->borrow_from(*trunk_);
  }

  model load() && {
    model loaded = trunk_->load();
    if (!drafter_) return loaded;
    model drafter = drafter_->load(&loaded);
    if (markov_head_) drafter.set_drafter(markov_head_->load());
    loaded.set_drafter(std::move(drafter));
    return loaded;
  }

  plan_report describe() && {
    plan_report report = trunk_->describe();
    if (drafter_) report.memory += drafter_->describe().memory;
    if (markov_head_) report.memory += markov_head_->describe().memory;
    return report;
  }

 private:
  std::optional<catalog_model> markov_head_;
  std::optional<catalog_model> drafter_;
  std::optional<catalog_model> trunk_;
};

/// Options that say where each part of a model goes.
struct placed_options {
  options settled;
  std::string obstacle{};  ///< What keeps it off the GPU that it would get by default.
};

inline options without_limits(options wanted) {
  wanted.gpu_memory = 0;
  wanted.gpu_layers = wanted.host_expert_layers = wanted.cached_experts = -1;
  return wanted;
}

inline placed_options left_to_cpu(options wanted, std::string obstacle = {}) {
  wanted.device = device::cpu;
  return {without_limits(std::move(wanted)), std::move(obstacle)};
}

inline placed_options place_on_webgpu(const catalog& known, const checkpoint& file, const options& wanted) {
  try {
    const plan_report plan = whole_model(known, file, without_limits(wanted)).describe();
    require((wanted.gpu_layers < 0 || wanted.gpu_layers >= plan.model.layers) && wanted.host_expert_layers <= 0,
            "WebGPU cannot leave a part of a model in host memory");
    require(wanted.gpu_memory == 0 || plan.memory.total() <= wanted.gpu_memory, error_kind::out_of_memory,
            "too little memory: the model needs ", plan.memory.total() >> 20, " MiB, but the budget is ",
            wanted.gpu_memory >> 20, " MiB");
    return {without_limits(wanted)};
  } catch (const error& refusal) {
    if (!leaves_device_open(wanted)) throw;
    return left_to_cpu(wanted, refusal.what());
  }
}

inline placed_options place_on_cuda(const catalog& known, const checkpoint& file, const options& wanted) {
  if (!fitter::is_needed(wanted)) return {without_limits(wanted)};
  const fitter sizes(
      wanted, [&](const options& tried) { return whole_model(known, file, tried).describe(); },
      cpu::detail::installed_memory() / 4 * 3);
  if (std::optional<options> fitted = sizes.fit()) return {std::move(*fitted)};
  require(leaves_device_open(wanted) && wanted.gpu_layers < 0 && !wanted.is_split(), error_kind::out_of_memory,
          "too little memory: ", sizes.shortage(), "; use a shorter context, a smaller model or the CPU");
  return left_to_cpu(wanted, sizes.shortage());
}

inline placed_options place(const catalog& known, const checkpoint& file, const options& wanted) {
  require(wanted.gpu_layers >= -1 && wanted.host_expert_layers >= -1,
          "the options \"gpu_layers\" and \"host_expert_layers\" should be at least -1");
  if (wanted.gpu_layers == 0) return left_to_cpu(wanted);
  const architecture_code& code = find_in(known, file).code;
  const entry_points* chosen = &choose_device(code, wanted);
  if (chosen == &code.on_cpu) return {without_limits(wanted)};
  return chosen == &code.on_webgpu ? place_on_webgpu(known, file, wanted) : place_on_cuda(known, file, wanted);
}

/// Calls `make(whole_model)` with each part in its place, and gives the reasons to `report_of(result)`.
auto on_suitable_device(const catalog& known, const checkpoint& file, const options& wanted, auto make,
                        auto report_of) {
  const placed_options placed = place(known, file, wanted);
  auto result = make(whole_model(known, file, placed.settled));
  plan_report& report = report_of(result);
  explain_device(find_in(known, file).code, placed.settled, report.model);
  if (!placed.obstacle.empty()) report.model.fallbacks.push_back("the model runs on the CPU: " + placed.obstacle);
  explain_offload(report);
  return result;
}

}  // namespace detail

TGRAPH_COMPILED_ONCE model load(const catalog& known, const checkpoint& file, const options& wanted) {
  detail::refuse_target(wanted);
  return detail::on_suitable_device(
      known, file, wanted, [](detail::whole_model&& whole) { return std::move(whole).load(); },
      [](const model& loaded) -> plan_report& { return detail::model_access::back_end(loaded).report; });
}

TGRAPH_COMPILED_ONCE plan_report describe(const catalog& known, const checkpoint& file, const options& wanted) {
  return detail::on_suitable_device(
      known, file, wanted, [](detail::whole_model&& whole) { return std::move(whole).describe(); },
      [](plan_report& report) -> plan_report& { return report; });
}

}  // namespace tgraph
