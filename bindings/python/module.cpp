// tgraph._core, which the package's Python wraps. Keep tgraph/_core.pyi in step with it.
#include <tgraph/command.hpp>
#include <tgraph/hub/hub.hpp>
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <memory>

#include "shared_model.hpp"

namespace nb = nanobind;

namespace bindings {
namespace {

using without_gil = nb::call_guard<nb::gil_scoped_release>;

/// Throws what a signal's handler raises, as Ctrl-C's does. Taking the GIL can be slow, so it does that only so often.
std::function<void()> signal_check() {
  return [last = std::chrono::steady_clock::now()]() mutable {
    const auto now = std::chrono::steady_clock::now();
    if (now - last < std::chrono::milliseconds(50)) return;
    last = now;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
}

tgraph::checkpoint open_or_fetch(std::string path, const tgraph::open_options& opening) {
#ifdef TGRAPH_WITH_HUB
  if (tgraph::names_hub_model(path)) {
    tgraph::hub_options hub = tgraph::hub_options::from_environment();
    hub.progress = opening.progress;
    path = tgraph::fetch_model(path, hub);
  }
#endif
  return tgraph::open_checkpoint(path, opening);
}

std::unique_ptr<shared_model> load(const std::string& path, const std::string& draft_path, tgraph::options options,
                                   std::optional<tgraph::format_id> quantize,
                                   const std::vector<std::tuple<std::string, float>>& adapters,
                                   const std::string& chat_template, bool has_taps) {
  options.progress = [check = signal_check()](std::size_t /*done*/, std::size_t /*total*/) { check(); };
  tgraph::require(!has_taps || options.device == tgraph::device::automatic || options.device == tgraph::device::cpu,
                  "in Python, taps run only on the CPU");
  if (has_taps) options.device = tgraph::device::cpu;
  tgraph::open_options opening{quantize, options.progress};
  std::optional<tgraph::checkpoint> drafter;
  if (!draft_path.empty()) options.draft_model = &drafter.emplace(open_or_fetch(draft_path, opening));
  for (const auto& [adapter, scale] : adapters) opening.adapters.push_back({adapter, scale});
  const tgraph::checkpoint file = open_or_fetch(path, opening);
  const tgraph::tokenizer tokenizer(file);
  const tgraph::catalog architectures = has_taps ? tapped_architectures() : tgraph::stock_architectures();
  return std::make_unique<shared_model>(tokenizer, tgraph::load(architectures, file, options), chat_template);
}

using float_rows = nb::ndarray<nb::array_api, float, nb::ndim<2>>;

/// Runs the tokens, and keeps the values alive for as long as the arrays that view them.
class fed_values {
 public:
  fed_values(shared_model& model, const std::vector<tgraph::token>& tokens, bool wants_taps) : rows_(tokens.size()) {
    tgraph::require(!tokens.empty(), "there are no tokens");
    auto values = std::make_unique<std::vector<float>>();
    {
      const nb::gil_scoped_release release;
      *values = model.feed(tokens, wants_taps, signal_check());
    }
    all_ = *values;
    owner_ = nb::capsule(values.release(), [](void* own) noexcept { delete static_cast<std::vector<float>*>(own); });
  }

  float_rows columns(std::size_t first, std::size_t count) const {
    return {all_.data() + first, {rows_, count}, owner_, {static_cast<std::int64_t>(all_.size() / rows_), 1}};
  }

 private:
  std::size_t rows_;
  std::span<float> all_;
  nb::object owner_;
};

void bind_errors(nb::module_& module) {
  const nb::object base = nb::steal(PyErr_NewException("tgraph.Error", PyExc_RuntimeError, nullptr));
  module.attr("Error") = base;
  nb::register_exception_translator(
      [](const std::exception_ptr& failure, void* type) {
        try {
          std::rethrow_exception(failure);
        } catch (const tgraph::error& error) {
          constexpr const char* kinds[] = {"bad_argument", "bad_file", "context_full", "out_of_memory",
                                           "device_failure"};
          const nb::object raised =
              nb::handle(static_cast<PyObject*>(type))(nb::bytes(error.what()).attr("decode")("utf-8", "replace"));
          raised.attr("kind") = kinds[static_cast<int>(error.kind())];
          PyErr_SetObject(static_cast<PyObject*>(type), raised.ptr());
        }
      },
      base.ptr());
}

void bind_options(nb::module_& module) {
  using namespace tgraph;  // NOLINT(google-build-using-namespace)
  nb::enum_<device>(module, "Device")
      .value("auto", device::automatic)
      .value("cpu", device::cpu)
      .value("cuda", device::cuda)
      .value("webgpu", device::webgpu);
  nb::enum_<cache_type>(module, "CacheType")
      .value("f16", cache_type::f16)
      .value("q8_0", cache_type::q8_0)
      .value("q4_0", cache_type::q4_0)
      .value("fp8", cache_type::fp8);
  nb::enum_<draft>(module, "Draft").value("none", draft::none).value("mtp", draft::mtp).value("lookup", draft::lookup);
  nb::enum_<format_id>(module, "Format")
      .value("q8_0", format_id::q8_0)
      .value("q4_0", format_id::q4_0)
      .value("fp8", format_id::fp8);
  nb::class_<options>(module, "Options")
      .def(nb::init<>())
      .def_rw("device", &options::device)
      .def_rw("context", &options::context)
      .def_rw("sequences", &options::sequences)
      .def_rw("threads", &options::threads)
      .def_rw("gpu_memory", &options::gpu_memory)
      .def_rw("gpu_layers", &options::gpu_layers)
      .def_rw("host_expert_layers", &options::host_expert_layers)
      .def_rw("cached_experts", &options::cached_experts)
      .def_rw("cache_type", &options::cache_type)
      .def_rw("cache_tokens", &options::cache_tokens)
      .def_rw("draft", &options::draft);
  nb::class_<model_info>(module, "ModelInfo")
      .def_ro("architecture", &model_info::architecture)
      .def_ro("device", &model_info::device)
      .def_ro("vocabulary", &model_info::vocabulary)
      .def_ro("layers", &model_info::layers)
      .def_ro("context", &model_info::context)
      .def_ro("sequences", &model_info::sequences)
      .def_ro("fallbacks", &model_info::fallbacks);
}

void bind_requests(nb::module_& module) {
  using namespace tgraph;  // NOLINT(google-build-using-namespace)
  nb::enum_<role>(module, "Role")
      .value("system", role::system)
      .value("user", role::user)
      .value("assistant", role::assistant)
      .value("tool", role::tool);
  nb::class_<tool_call>(module, "ToolCall")
      .def(nb::init<std::string, std::string, std::string>())
      .def_ro("name", &tool_call::name)
      .def_ro("arguments", &tool_call::arguments)
      .def_ro("id", &tool_call::id);
  nb::class_<message>(module, "Message")
      .def(nb::init<role, std::string, std::string, std::vector<tool_call>, std::string, std::string>());
  nb::class_<chat_options>(module, "Chat")
      .def_rw("tools", &chat_options::tools)
      .def_rw("thinking", &chat_options::thinking)
      .def_rw("arguments", &chat_options::arguments);
  nb::class_<sampling_options>(module, "Sampling")
      .def_rw("temperature", &sampling_options::temperature)
      .def_rw("top_k", &sampling_options::top_k)
      .def_rw("top_p", &sampling_options::top_p)
      .def_rw("min_p", &sampling_options::min_p)
      .def_rw("seed", &sampling_options::seed)
      .def_rw("repetition_penalty", &sampling_options::repetition_penalty)
      .def_rw("presence_penalty", &sampling_options::presence_penalty)
      .def_rw("frequency_penalty", &sampling_options::frequency_penalty);
  nb::class_<generation_options>(module, "Generation")
      .def_rw("sampling", &generation_options::sampling)
      .def_rw("max_tokens", &generation_options::max_tokens)
      .def_rw("adapter_scales", &generation_options::adapter_scales)
      .def_rw("stop_strings", &generation_options::stop_strings)
      .def_rw("logprobs", &generation_options::logprobs);
  nb::class_<full_request>(module, "Request")
      .def(nb::init<>())
      .def_rw("text", &full_request::text)
      .def_rw("tokens", &full_request::tokens)
      .def_rw("messages", &full_request::messages)
      .def_rw("chat", &full_request::chat)
      .def_rw("options", &full_request::options)
      .def_rw("json_schema", &full_request::json_schema)
      .def_rw("regex", &full_request::regex)
      .def_rw("gbnf", &full_request::gbnf)
      .def("require_call", [](full_request& own, std::string name) { own.required_call = {std::move(name)}; });
}

void bind_events(nb::module_& module) {
  using namespace tgraph;  // NOLINT(google-build-using-namespace)
  nb::class_<generation>(module, "Answer")
      .def_ro("text", &generation::text)
      .def_ro("reasoning", &generation::reasoning)
      .def_ro("tool_calls", &generation::tool_calls)
      .def_ro("tokens", &generation::tokens)
      .def_ro("prompt_tokens", &generation::prompt_tokens)
      .def_ro("cached_tokens", &generation::cached_tokens)
      .def_prop_ro("reason",
                   [](const generation& own) {
                     constexpr const char* names[] = {"stop_token", "token_limit", "context_full",
                                                      "cancelled",  "stop_string", "failed"};
                     return names[static_cast<int>(own.reason)];
                   })
      .def_prop_ro("logprobs", [](const generation& own) {
        std::vector<float> values(own.logprobs.size());
        std::ranges::transform(own.logprobs, values.begin(), &token_logprobs::logprob);
        return values;
      });
  nb::class_<event>(module, "Event")
      .def_ro("text", &event::text)
      .def_ro("reasoning", &event::reasoning)
      .def_prop_ro("is_end", [](const event& own) { return own.answer.has_value(); })
      .def("answer", [](const event& own) {
        if (own.failure) std::rethrow_exception(own.failure);
        return own.answer;
      });
}

void bind_model(nb::module_& module) {
  using tokens = std::vector<tgraph::token>;
  nb::class_<shared_model>(module, "Model")
      .def_prop_ro("info", [](const shared_model& own) { return own.model.info(); })
      .def("submit", &shared_model::submit, without_gil())
      .def(
          "take", [](shared_model& own, tgraph::request_id id) { return own.take(id, signal_check()); }, without_gil())
      .def("cancel", [](shared_model& own, tgraph::request_id id) { own.engine.cancel(id); })
      .def("abandon", &shared_model::abandon)
      .def(
          "tokenize",
          [](const shared_model& own, const std::string& text, bool add_start, bool parse_special) {
            return own.tokenizer.encode(text, {add_start, parse_special});
          },
          without_gil())
      .def("detokenize",
           [](const shared_model& own, const tokens& ids) {
             const std::string bytes = own.tokenizer.decode(ids);
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("logits",
           [](shared_model& own, const tokens& ids) {
             return fed_values(own, ids, false).columns(0, own.model.info().vocabulary);
           })
      .def("taps", [](shared_model& own, const tokens& ids) {
        const fed_values values(own, ids, true);
        std::vector<std::tuple<std::string, int, float_rows>> taps;
        for (const tgraph::tap_info& each : own.model.info().taps)
          taps.emplace_back(each.name, each.layer,
                            values.columns(each.offset, std::size_t{1} * each.rows * each.columns));
        return taps;
      });
  module.def("load", load, without_gil(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::arg());
}

int run_command(const std::vector<nb::bytes>& words) {
  std::vector<const char*> pointers(words.size());
  std::ranges::transform(words, pointers.begin(), &nb::bytes::c_str);
  const nb::gil_scoped_release release;
  return tgraph::run_command(static_cast<int>(pointers.size()), pointers.data(), tgraph::stock_architectures());
}

}  // namespace
}  // namespace bindings

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  bindings::bind_errors(module);
  bindings::bind_options(module);
  bindings::bind_requests(module);
  bindings::bind_events(module);
  bindings::bind_model(module);
  module.def("run_command", bindings::run_command);
}
