#include <tgraph/tgraph.h>
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>

#include <algorithm>
#include <cstring>
#include <list>
#include <new>

#include "text_model.hpp"

struct tgraph_error {
  tgraph_error_kind kind;
  std::runtime_error message;  // Copying one cannot fail.
};

struct tgraph_engine : bindings::text_model {
  using text_model::text_model;

  // What the last poll gave out. Events that could not be given out wait here for the next.
  std::span<tgraph::event> unsent;
  std::vector<tgraph_event> events;
  std::list<std::vector<tgraph_tool_call>> calls;
  std::list<tgraph_error> failures;
};

namespace {

static_assert(TGRAPH_DEVICE_FAILURE == static_cast<int>(tgraph::error_kind::device_failure));
static_assert(TGRAPH_FAILED == 1 + static_cast<int>(tgraph::stop_reason::failed));
static_assert(TGRAPH_TOOL == static_cast<int>(tgraph::role::tool) &&
              TGRAPH_CUDA == static_cast<int>(tgraph::device::cuda) &&
              TGRAPH_WEBGPU == static_cast<int>(tgraph::device::webgpu));

tgraph_error no_memory{TGRAPH_OUT_OF_MEMORY, std::runtime_error("out of memory")};

tgraph_error error_from(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const tgraph::error& error) {
    return {static_cast<tgraph_error_kind>(error.kind()), error};
  } catch (const std::bad_alloc&) {
    return no_memory;
  } catch (const std::exception& other) {
    return {TGRAPH_BAD_ARGUMENT, std::runtime_error(other.what())};
  }
}

tgraph_error* guarded(std::invocable auto action) noexcept {
  try {
    try {
      action();
      return nullptr;
    } catch (...) {
      return new tgraph_error(error_from(std::current_exception()));
    }
  } catch (...) {
    return &no_memory;
  }
}

template <class T> T& given(T* pointer, const char* name) {
  if (pointer == nullptr) tgraph::fail(name, " is null");
  return *pointer;
}

template <class T> std::span<T> list_of(T* first, std::size_t count, const char* name) {
  return count == 0 ? std::span<T>() : std::span(&given(first, name), count);
}

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

std::vector<std::string> texts_of(const char* const* first, std::size_t count, const char* name) {
  std::vector<std::string> texts;
  for (const char* each : list_of(first, count, name)) texts.emplace_back(&given(each, name));
  return texts;
}

/// Members that the caller's version of the struct lacks are 0.
template <class Options> Options whole(const Options& caller) {
  tgraph::require(caller.size >= sizeof caller.size && caller.size <= sizeof caller, "the struct's size is ",
                  caller.size, ", but should be its sizeof, which is ", sizeof caller,
                  " in this version of the library");
  Options options{};
  std::memcpy(&options, &caller, caller.size);
  return options;
}

template <class Enum> Enum choice_of(std::int32_t value, int last, const char* name) {
  tgraph::require(value >= 0 && value <= last, value, " is not a ", name);
  return static_cast<Enum>(value);
}

bindings::full_request translated(const tgraph_request& from) {
  bindings::full_request to;
  if (from.prompt != nullptr) to.text = from.prompt;
  std::ranges::copy(list_of(from.tokens, from.token_count, "tokens"), std::back_inserter(to.tokens));
  for (const tgraph_message& each : list_of(from.messages, from.message_count, "messages")) {
    to.messages.push_back({choice_of<tgraph::role>(each.role, TGRAPH_TOOL, "role"),
                           text_of(each.text),
                           text_of(each.reasoning),
                           {},
                           text_of(each.tool_call_id)});
    for (const tgraph_tool_call& call : list_of(each.tool_calls, each.tool_call_count, "tool_calls"))
      to.messages.back().tool_calls.push_back({text_of(call.name), text_of(call.arguments), text_of(call.id)});
  }
  to.chat.tools = texts_of(from.tools, from.tool_count, "tools");
  to.options.sampling = {.temperature = from.temperature,
                         .top_k = from.top_k,
                         .top_p = from.top_p != 0 ? from.top_p : 1,
                         .min_p = from.min_p,
                         .seed = from.seed,
                         .repetition_penalty = from.repetition_penalty != 0 ? from.repetition_penalty : 1,
                         .presence_penalty = from.presence_penalty,
                         .frequency_penalty = from.frequency_penalty};
  if (from.max_tokens != 0) to.options.max_tokens = from.max_tokens;
  to.options.stop_strings = texts_of(from.stop_strings, from.stop_string_count, "stop_strings");
  const std::span scales = list_of(from.adapter_scales, from.adapter_scale_count, "adapter_scales");
  to.options.adapter_scales.assign(scales.begin(), scales.end());
  to.json_schema = text_of(from.json_schema);
  to.regex = text_of(from.regex);
  to.gbnf = text_of(from.gbnf);
  if (from.requires_call) to.required_call.emplace();
  return to;
}

tgraph_event translated(const tgraph::event& from, tgraph_engine& owner) {
  tgraph_event to{from.request,
                  TGRAPH_RUNNING,
                  from.id,
                  from.text.c_str(),
                  from.text.size(),
                  from.reasoning.c_str(),
                  from.reasoning.size(),
                  nullptr,
                  from.tool_calls.size(),
                  0,
                  0,
                  nullptr};
  if (!from.tool_calls.empty()) {
    std::vector<tgraph_tool_call>& calls = owner.calls.emplace_back();
    for (const tgraph::tool_call& call : from.tool_calls)
      calls.push_back({call.name.c_str(), call.arguments.c_str(), call.id.c_str()});
    to.tool_calls = calls.data();
  }
  if (from.answer) {
    to.state = static_cast<tgraph_state>(1 + static_cast<int>(from.answer->reason));
    to.prompt_tokens = from.answer->prompt_tokens;
    to.cached_tokens = from.answer->cached_tokens;
  }
  if (from.failure) to.failure = &owner.failures.emplace_back(error_from(from.failure));
  return to;
}

void copy_out(const std::ranges::range auto& all, auto* to, std::size_t room, std::size_t* count) {
  given(count, "count") = all.size();
  std::copy_n(all.begin(), std::min(all.size(), room), list_of(to, room, "the output").begin());
}

}  // namespace

tgraph_error_kind tgraph_error_get_kind(const tgraph_error* error) {
  return error != nullptr ? error->kind : TGRAPH_BAD_ARGUMENT;
}
const char* tgraph_error_get_message(const tgraph_error* error) {
  return error != nullptr ? error->message.what() : "";
}

void tgraph_error_free(tgraph_error* error) {
  if (error != &no_memory) delete error;
}

tgraph_error* tgraph_engine_load(const char* path, const tgraph_load_options* options, tgraph_engine** engine) {
  return guarded([&] {
    given(engine, "engine") = nullptr;
    const tgraph_load_options own = options != nullptr ? whole(*options) : tgraph_load_options{};
    tgraph::open_options opening;
    for (const std::string& adapter : texts_of(own.adapters, own.adapter_count, "adapters"))
      opening.adapters.push_back({adapter});
    const tgraph::checkpoint file = tgraph::open_checkpoint(&given(path, "path"), opening);
    const tgraph::tokenizer tokenizer(file);
    const tgraph::options wanted{.device = choice_of<tgraph::device>(own.device, TGRAPH_WEBGPU, "device"),
                                 .context = own.context,
                                 .sequences = own.sequences != 0 ? own.sequences : 1,
                                 .threads = own.threads,
                                 .cache_tokens = own.cache_tokens,
                                 .gpu_memory = own.gpu_memory};
    *engine = new tgraph_engine(tokenizer, tgraph::load(file, wanted), text_of(own.chat_template));
  });
}

void tgraph_engine_free(tgraph_engine* engine) { delete engine; }

tgraph_error* tgraph_tokenize(const tgraph_engine* engine, const char* text, size_t bytes, bool add_start,
                              int32_t* tokens, size_t room, size_t* count) {
  return guarded([&] {
    const std::string_view all(list_of(text, bytes, "text").data(), bytes);
    copy_out(given(engine, "engine").tokenizer.encode(all, {.add_start = add_start}), tokens, room, count);
  });
}

tgraph_error* tgraph_detokenize(const tgraph_engine* engine, const int32_t* tokens, size_t token_count, char* text,
                                size_t room, size_t* count) {
  return guarded([&] {
    copy_out(given(engine, "engine").tokenizer.decode(list_of(tokens, token_count, "tokens")), text, room, count);
  });
}

tgraph_error* tgraph_submit(tgraph_engine* engine, const tgraph_request* request, uint64_t* id) {
  return guarded([&] {
    tgraph_engine& own = given(engine, "engine");
    const tgraph::request_id given_id =
        own.engine.token_engine::submit(own.prepare(translated(whole(given(request, "request")))));
    if (id != nullptr) *id = given_id;
  });
}

tgraph_error* tgraph_cancel(tgraph_engine* engine, uint64_t id) {
  return guarded([&] { given(engine, "engine").engine.cancel(id); });
}

bool tgraph_wait(tgraph_engine* engine, int32_t milliseconds) {
  return engine != nullptr && engine->engine.wait(std::chrono::milliseconds(milliseconds));
}

tgraph_error* tgraph_poll(tgraph_engine* engine, const tgraph_event** events, size_t* count) {
  return guarded([&] {
    tgraph_engine& own = given(engine, "engine");
    given(events, "events") = nullptr;
    given(count, "count") = 0;
    own.events.clear();
    own.calls.clear();
    own.failures.clear();
    if (own.unsent.empty()) own.unsent = own.engine.poll();
    for (const tgraph::event& next : own.unsent) own.events.push_back(translated(next, own));
    own.unsent = {};
    *events = own.events.data();
    *count = own.events.size();
  });
}
