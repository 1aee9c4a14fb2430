#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/models/catalog.hpp>
#include <tgraph/models/drafting.hpp>
#include <tgraph/plan/bound_model.hpp>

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
      : file_(std::move(file)), wanted_(wanted), code_(choose_device(code, wanted)) {
    require(!wanted.is_split() || code.on_cpu.load_split != nullptr, "the architecture \"", chosen.gguf_name,
            "\" was compiled without splits; use compile_with_splits");
    if (!wanted.is_split()) bound_ = code_.bind(file_, wanted);
  }

  /// Leaves out the matrices that it will get from `lender`.
  void borrow_from(const catalog_model& lender) {
    for (int place = 0; bound_ && lender.bound_ && place < std::ssize(bound_->matrices); ++place)
      for (const stored_tensor& other : lender.bound_->matrices)
        if (is_same_matrix(bound_->matrices[place], other)) bound_->borrowed.emplace_back(place, nullptr);
  }

  model load(const model* lender = nullptr) {
    if (!bound_) return code_.load_split(file_, wanted_);
    for (auto& [place, copy] : bound_->borrowed)
      copy = model_access::back_end(*lender).lend(bound_->matrices[place], none);
    return model(code_.start(std::move(*bound_), wanted_));
  }

  plan_report describe() {
    return bound_ ? code_.describe(std::move(*bound_), wanted_) : code_.describe_split(file_, wanted_);
  }

 private:
  checkpoint file_;
  options wanted_;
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

/// What keeps a model off the WebGPU adapter that it would get by default, or nothing.
inline std::string webgpu_obstacle(const catalog& known, const checkpoint& file, const options& wanted) {
  const architecture_code& code = find_in(known, file).code;
  if (!leaves_device_open(wanted) || &choose_device(code, wanted) != &code.on_webgpu) return {};
  try {
    whole_model(known, file, wanted).describe();
    return {};
  } catch (const error& refusal) {
    return refusal.what();
  }
}

/// Calls `make(whole_model)`, on the CPU if there is such an obstacle, and gives the reasons to `info_of(result)`.
auto on_suitable_device(const catalog& known, const checkpoint& file, options wanted, auto make, auto info_of) {
  const std::string obstacle = webgpu_obstacle(known, file, wanted);
  if (!obstacle.empty()) wanted.device = device::cpu;
  auto result = make(whole_model(known, file, wanted));
  explain_device(find_in(known, file).code, wanted, info_of(result));
  if (!obstacle.empty()) info_of(result).fallbacks.push_back("the model runs on the CPU: " + obstacle);
  return result;
}

}  // namespace detail

TGRAPH_COMPILED_ONCE model load(const catalog& known, const checkpoint& file, const options& wanted) {
  detail::refuse_target(wanted);
  return detail::on_suitable_device(
      known, file, wanted, [](detail::whole_model&& whole) { return std::move(whole).load(); },
      [](const model& loaded) -> model_info& { return detail::model_access::back_end(loaded).report.model; });
}

TGRAPH_COMPILED_ONCE plan_report describe(const catalog& known, const checkpoint& file, const options& wanted) {
  return detail::on_suitable_device(
      known, file, wanted, [](detail::whole_model&& whole) { return std::move(whole).describe(); },
      [](plan_report& report) -> model_info& { return report.model; });
}

}  // namespace tgraph
