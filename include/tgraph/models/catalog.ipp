#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/models/catalog.hpp>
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
  if (!wanted.target.empty()) return code.for_target;
  const bool has_gpu_code = code.on_gpu.bind != nullptr;
  if (leaves_device_open(wanted)) {
    const bool has_link = !wanted.ranks.empty() && wanted.ranks[0];
    return has_gpu_code && (has_link ? wanted.ranks[0]->gpu >= 0 : code.on_gpu.is_available()) ? code.on_gpu
                                                                                               : code.on_cpu;
  }
  require(has_gpu_code, error_kind::device_failure,
          "this program was built without CUDA; install the CUDA Toolkit and build again, or use the CPU");
  return code.on_gpu;
}

inline const entry_points& choose_split(const compiled_architecture& chosen, const options& wanted) {
  require(chosen.code.on_cpu.load_split != nullptr, "the architecture \"", chosen.gguf_name,
          "\" was compiled without splits; use compile_with_splits");
  return choose_device(chosen.code, wanted);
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

/// A model that is bound to its file, and so can fail only for lack of memory or of a device.
struct bound_entry {
  entry_points code;
  options wanted;
  bound_model bound;

  bound_entry(const entry_points& chosen, const checkpoint& file, options given)
      : code(chosen), wanted(std::move(given)), bound(code.bind(file, wanted)) {}

  model load() { return model(code.start(std::move(bound), wanted)); }
  plan_report describe() { return code.describe(std::move(bound), wanted); }
};

/// The head that drafts, if the options ask for one. It is never split.
inline std::optional<bound_entry> bind_head(const compiled_architecture& chosen, const checkpoint& file,
                                            options wanted) {
  constexpr int most_batch = 512;  // One layer takes little of a prompt's time, so its work space can be small.
  if (std::exchange(wanted.draft, draft::none) != draft::mtp) return std::nullopt;
  wanted.batch = wanted.batch == 0 ? most_batch : lesser(wanted.batch, most_batch);
  wanted.hidden = true;
  wanted.progress = {};
  if (wanted.weights_from != nullptr) wanted.weights_from = wanted.weights_from->drafter();
  require(chosen.drafter.on_cpu.bind != nullptr, file.source, ": the architecture \"", chosen.gguf_name,
          "\" has no multi-token-prediction head; drafts can be looked up in the text instead");
  const entry_points& code = choose_device(chosen.drafter, wanted);
  wanted.split = {};
  wanted.ranks = {};
  return bound_entry(code, file, wanted);
}

/// The trunk, and the head that drafts for it if the options ask for one.
class whole_model {
 public:
  whole_model(const compiled_architecture& chosen, const checkpoint& file, const options& wanted)
      : head_(bind_head(chosen, file, wanted)), trunk_(choose_device(chosen.code, wanted), file, wanted) {
    if (!head_) return;
    const std::vector<stored_tensor>& matrices = head_->bound.matrices;
    for (int place = 0; place < std::ssize(matrices); ++place)
      for (const stored_tensor& other : trunk_.bound.matrices)
        if (is_same_matrix(matrices[place], other)) head_->bound.borrowed.emplace_back(place, nullptr);
  }

  model load() && {
    model loaded = trunk_.load();
    if (!head_) return loaded;
    for (auto& [place, copy] : head_->bound.borrowed)
      copy = model_access::back_end(loaded).lend(head_->bound.matrices[place], none);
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

inline model load_split_model(const compiled_architecture& chosen, const checkpoint& file, const options& wanted) {
  std::optional<bound_entry> head = bind_head(chosen, file, wanted);
  model loaded = choose_split(chosen, wanted).load_split(file, wanted);
  if (head) loaded.set_drafter(head->load());
  return loaded;
}

inline plan_report describe_split_model(const compiled_architecture& chosen, const checkpoint& file,
                                        const options& wanted) {
  plan_report report = choose_split(chosen, wanted).describe_split(file, wanted);
  if (std::optional<bound_entry> head = bind_head(chosen, file, wanted)) report.memory += head->describe().memory;
  return report;
}

}  // namespace detail

TGRAPH_COMPILED_ONCE model load(const catalog& known, const checkpoint& file, const options& wanted) {
  detail::refuse_target(wanted);
  const compiled_architecture& chosen = detail::find_in(known, file);
  model loaded = wanted.is_split() ? detail::load_split_model(chosen, file, wanted)
                                   : detail::whole_model(chosen, file, wanted).load();
  detail::explain_device(chosen.code, wanted, detail::model_access::back_end(loaded).report.model);
  return loaded;
}

TGRAPH_COMPILED_ONCE plan_report describe(const catalog& known, const checkpoint& file, const options& wanted) {
  const compiled_architecture& chosen = detail::find_in(known, file);
  plan_report report = wanted.is_split() ? detail::describe_split_model(chosen, file, wanted)
                                         : detail::whole_model(chosen, file, wanted).describe();
  detail::explain_device(chosen.code, wanted, report.model);
  return report;
}

}  // namespace tgraph
