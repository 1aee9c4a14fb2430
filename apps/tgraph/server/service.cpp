#include "service.hpp"

#include <iterator>
#include <utility>

#include "endpoints/reading.hpp"
#include "files.hpp"
#include "model_files.hpp"
#include "spelling.hpp"

namespace cli::server {
namespace {

double seconds_of(clock::duration time) { return std::chrono::duration<double>(time).count(); }

/// Agents look for these words, and then shorten their history.
void check_length(std::size_t tokens, int context, bool needs_room) {
  if (tokens + (needs_room ? 1 : 0) <= static_cast<std::size_t>(context)) return;
  const std::string most = std::to_string(context);
  throw api_error(400,
                  "This model's maximum context length is " + most + " tokens, and the prompt is too long: " +
                      std::to_string(tokens) + " tokens > " + most + " maximum, with room for an answer",
                  "messages", "context_length_exceeded");
}

}  // namespace

service::service(served_model facts, tgraph::model& loaded, std::function<void(std::exception_ptr)> on_failure)
    : model(std::move(facts)), info_(loaded.info()) {
  if (info_.pooling == tgraph::pooling::none) {
    generating_.emplace(model, loaded, std::move(on_failure));
  } else {
    embedder_.emplace(loaded);
  }
}

service::generating_parts::generating_parts(const served_model& facts, tgraph::model& loaded,
                                            std::function<void(std::exception_ptr)> on_failure)
    : constraints(facts),
      engine(loaded, facts.tokenizer),
      dispatcher(engine, loaded.info().sequences, check_weights, std::move(on_failure)) {}

std::vector<std::vector<float>> service::embed(std::span<const tgraph::encoder_input> inputs, bool wants_scores) {
  if (!embedder_)
    throw api_error(400, "this server generates text; start it with --embeddings, or with an embedding model");
  const bool ranks = info_.pooling == tgraph::pooling::rank;
  if (ranks != wants_scores || (ranks && info_.vocabulary != 1))
    throw api_error(
        400, wants_scores ? "this model is not a reranker with one score" : "this model is a reranker; use /v1/rerank");
  for (const tgraph::encoder_input& one : inputs) check_length(one.tokens.size(), info_.context, false);

  std::vector<std::vector<float>> results;
  while (!inputs.empty()) {  // A long request leaves the others their turns.
    const std::span some = inputs.first(std::min<std::size_t>(inputs.size(), info_.sequences));
    inputs = inputs.subspan(some.size());
    const std::scoped_lock lock(embedding_);
    if (is_stopping_) throw api_error(503, "the server is stopping");
    std::ranges::move(embedder_->embed(some), std::back_inserter(results));
    check_weights();
    for (const tgraph::encoder_input& one : some) embedded_tokens_ += std::ssize(one.tokens);
  }
  return results;
}

json service::models() const {
  const json only{{"id", model.name},
                  {"object", "model"},
                  {"created", started_},
                  {"owned_by", "tgraph"},
                  {"max_model_len", info_.context}};
  return {{"object", "list"}, {"data", json::array({only})}};
}

json service::properties() const {
  const tgraph::sampling_options& usual = model.generation.sampling;
  const json sampling{
      {"temperature", usual.temperature}, {"top_k", usual.top_k}, {"top_p", usual.top_p}, {"min_p", usual.min_p}};
  return {{"default_generation_settings", {{"n_ctx", info_.context}, {"params", sampling}}},
          {"total_slots", info_.sequences},
          {"model_alias", model.name},
          {"model_path", model.path},
          {"chat_template", model.format ? model.format->source() : ""},
          {"modalities", {{"vision", false}, {"audio", false}}}};
}

json service::adapters() const {
  json all = json::array();
  for (const tgraph::adapter_file& each : model.adapters)
    all.push_back({{"id", all.size()}, {"path", each.path}, {"scale", each.scale}});
  return all;
}

std::string service::metrics() {
  const tgraph::engine_load load = generating_ ? generating_->engine.load() : tgraph::engine_load();
  std::string text;
  const auto add = [&](const std::string& name, const char* help, std::int64_t value) {
    text += "# HELP llamacpp:" + name + ' ' + help + "\n# TYPE llamacpp:" + name +
            (name.ends_with("_total") ? " counter" : " gauge") + "\nllamacpp:" + name + ' ' + std::to_string(value) +
            '\n';
  };
  add("prompt_tokens_total", "Tokens of prompts that were computed.",
      generating_ ? generating_->dispatcher.prompt_tokens() : embedded_tokens_.load());
  add("tokens_predicted_total", "Tokens that were generated.",
      generating_ ? generating_->dispatcher.answer_tokens() : 0);
  add("requests_processing", "Requests that are running.", load.running);
  add("requests_deferred", "Requests that are waiting.", load.waiting);
  add("kv_cache_tokens", "Room in the KV cache that running requests hold.", load.cache_tokens);
  return text;
}

service::generating_parts& service::generating() {
  if (!generating_) throw api_error(400, "this server gives embeddings or scores, and generates no text");
  return *generating_;
}

std::vector<tgraph::request> service::requests_for(const job& wanted) {
  const tgraph::engine& engine = generating().engine;
  if (wanted.prompts.size() * wanted.choices > most_answers)
    throw api_error(400, "a request may ask for at most " + std::to_string(most_answers) + " answers", "n");
  tgraph::generation_options options = wanted.options;
  options.sampling.mask = generating().constraints.mask_for(wanted);

  std::vector<tgraph::request> requests;
  const auto add_choices = [&](tgraph::request one) {
    check_length(one.prompt.size(), info_.context, options.max_tokens > 0);
    if (!wanted.tool_choice.allows_several)
      one.on_event = [add_text = std::move(one.on_event)](tgraph::event& next) mutable {
        return add_text(next) && next.tool_calls.empty();
      };
    // Each choice has a stretch of the seed's random numbers to itself.
    for (int choice = 0; choice < wanted.choices; ++choice)
      requests.emplace_back(one).first_pick = std::uint64_t{1} * choice << 32;
  };
  if (!wanted.messages.empty()) add_choices(engine.prepare(model.chat_format(), wanted.messages, options, wanted.chat));
  for (const std::vector<tgraph::token>& prompt : wanted.prompts) add_choices(engine.prepare({prompt, options}));
  return requests;
}

running_job::running_job(service& owner, job wanted, const char* path)
    : owner_(owner),
      engine_(owner.generating().engine),
      job_(std::move(wanted)),
      path_(path),
      mail_(std::make_shared<mailbox>(job_.streams)) {
  std::vector<tgraph::request> requests = owner.requests_for(job_);
  results_.choices = job_.choices;
  results_.answers.resize(requests.size());
  for (std::size_t first = 0; first < requests.size(); first += job_.choices)
    results_.prompts.push_back(requests[first].prompt);
  start_ = clock::now();
  ids_ = owner.generating().dispatcher.submit(std::move(requests), mail_);
}

running_job::~running_job() {
  try {
    if (ended_ < ids_.size())
      for (const tgraph::request_id id : ids_) engine_.cancel(id);
    note(std::string(path_) + ": " + counted(results_.prompt_tokens(), "token") + " read, " +
         std::to_string(results_.cached_tokens()) + " of them cached, and " + std::to_string(results_.answer_tokens()) +
         " written in " + fixed(seconds_of(clock::now() - start_), 2) + " s; " + ending_ + '\n');
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the requests then run to their end.
  }
}

std::string running_job::advance() {
  if (owner_.is_stopping_) {
    ending_ = "the server stopped";
    throw api_error(503, "the server is stopping");
  }
  std::string events;
  for (delivery& next : mail_->take(std::chrono::milliseconds(100))) {
    if (next.event.failure) {
      ending_ = "it failed";
      std::rethrow_exception(next.event.failure);
    }
    const clock::time_point first = *(first_token_ = first_token_.value_or(next.time));
    results_.prompt_seconds = seconds_of(first - start_);
    results_.answer_seconds = seconds_of(next.time - first);
    if (next.event.answer) {
      results_.answers[next.answer] = *next.event.answer;
      if (++ended_ == ids_.size()) ending_ = "done";
    }
    if (job_.streams) events += job_.writer->add(next.answer, next.event, results_);
  }
  return events;
}

std::string running_job::whole(const std::function<bool()>& is_there) {
  while (ended_ < ids_.size()) {
    if (!is_there()) throw api_error(499, "the client closed its connection");
    advance();
  }
  return spelled(job_.writer->whole(results_));
}

void running_job::stream(const std::function<bool()>& is_there,
                         const std::function<bool(std::string_view)>& write) try {
  constexpr std::chrono::seconds longest_silence(5);  // Proxies and clients give up on a quiet connection.
  clock::time_point last_write = clock::now();
  for (std::string events = job_.writer->begin(results_); true; events = advance()) {
    if (ended_ == ids_.size()) events += job_.writer->end(results_);
    if (events.empty() && clock::now() - last_write > longest_silence) events = ": working\n\n";
    if (!(events.empty() ? is_there() : write(events)) || ended_ == ids_.size()) return;
    if (!events.empty()) last_write = clock::now();
  }
} catch (const std::exception&) {
  write(job_.writer->fail(api_error::from(std::current_exception())));
}

}  // namespace cli::server
